"""python predict.py PHOTO. It needs only onnxruntime, NumPy and Pillow."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions
from PIL import Image, ImageOps

FOLDER = Path(__file__).parent
CARD = json.loads((FOLDER / "export.json").read_bytes())
OPTIONS = SessionOptions()
if __name__ == "__main__":  # For one photo, tuning the weights and the graph doesn't pay.
    OPTIONS.add_session_config_entry("session.disable_prepacking", "1")
    OPTIONS.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
FIND, RELATE = (InferenceSession(FOLDER / f"{name}.onnx", OPTIONS) for name in ("find", "relate"))


def resized(photo: Image.Image, short_side: int, stride: int, fixed: Any) -> np.ndarray:
    scale = short_side * min(1 / min(photo.size), CARD["longest_side"] / max(photo.size))
    size = fixed or [max(round(side * scale / stride), 1) * stride for side in photo.size]
    return np.asarray(photo.resize(size, Image.Resampling.BILINEAR, reducing_gap=3))


def predict(path: str, boxes: Any = None, names: Any = None) -> tuple[Any, ...]:
    """Boxes [N, 4], names, scores [N] and chances [N, N, P]. You may give the first two."""
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    size = {"size": np.array(photo.size, np.float32)}
    pixels = {f"pixels{n}": resized(photo, **how) for n, how in enumerate(CARD["pixels"])}
    found, labels, scores, *maps = FIND.run(None, size | pixels)
    if boxes is not None:
        found, scores = np.array(boxes, np.float32).reshape(-1, 4), np.ones(len(boxes))
        labels = np.array([CARD["names"].index(name) for name in names], np.int64)
    chances = np.zeros((len(found), len(found), len(CARD["predicates"])))
    if len(found) > 1:
        inputs = {f"map{n}": part for n, part in enumerate(maps)}
        (chances,) = RELATE.run(None, size | inputs | {"boxes": found, "labels": labels})
    return found, [CARD["names"][label] for label in labels], scores, chances


if __name__ == "__main__":
    boxes, names, scores, chances = predict(sys.argv[1])
    best = chances.max(axis=2) * scores * scores[:, None]
    for s, o in sorted(np.argwhere(best >= CARD["min_score"]), key=lambda pair: -best[*pair]):
        print(f"{best[s, o]:.2f}", names[s], CARD["predicates"][chances[s, o].argmax()], names[o])
