"""Generated data of real shapes. It serves for timing and tests, and says nothing of accuracy."""

import io
import json
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from ovsgt.core import ragged
from ovsgt.core.boxes import scale
from ovsgt.core.scenes import Annotations, Scenes
from ovsgt.data.formats.vg150 import CORRUPT_IDS
from ovsgt.detection.store import NO_HEAD, Detections
from ovsgt.encoders.store import TABLE, Features
from ovsgt.runtime import files

VG_IMAGES, VG_TEST, VG_RELATED_TRAIN, VG_RELATED_TEST = 108_073, 32_422, 62_723, 26_446
NAMES, PREDICATES, RELATIONS, CLASSES = 150, 50, 7, 91
CHANNELS = 1024
SIZE = (500, 375)


def _zipf(random: np.random.Generator, words: int, count: int) -> np.ndarray:
    odds = 1 / np.arange(1, words + 1)
    return random.choice(words, count, p=odds / odds.sum())


def _boxes(random: np.random.Generator, count: int) -> np.ndarray:
    """Centre and size [count, 4], as fractions."""
    extent = random.uniform(0.05, 0.6, (count, 2))
    return np.hstack([random.uniform(extent / 2, 1 - extent / 2), extent])


def vg150(root: Path, images: int, boxes: int = 12, photos: bool = True) -> None:
    """A folder in VG150's format, with the real shares of test images and of unrelated ones."""
    random = np.random.default_rng(0)
    (root / "VG_100K").mkdir(parents=True)
    test, related_train, related_test = (
        round(count * images / VG_IMAGES) for count in (VG_TEST, VG_RELATED_TRAIN, VG_RELATED_TEST)
    )
    rows = np.arange(images)
    related = np.where(rows < images - test, rows < related_train, rows >= images - related_test)
    first = ragged.to_offsets(related * RELATIONS)
    subjects = random.integers(boxes, size=first[-1])
    ends = np.stack([subjects, (subjects + random.integers(1, boxes, first[-1])) % boxes], axis=1)
    with h5py.File(root / "VG-SGG.h5", "w") as file:
        file["split"] = 2 * (rows >= images - test)
        file["img_to_first_box"], file["img_to_last_box"] = rows * boxes, (rows + 1) * boxes - 1
        file["img_to_first_rel"] = np.where(related, first[:-1], -1)
        file["img_to_last_rel"] = np.where(related, first[1:] - 1, -1)
        file["labels"] = _zipf(random, NAMES, images * boxes)[:, None] + 1
        zoom = np.tile(SIZE, 2) * 1024 / max(SIZE)
        file["boxes_1024"] = (_boxes(random, images * boxes) * zoom).astype(np.int32)
        file["relationships"] = ends + ragged.owners(first)[:, None] * boxes
        file["predicates"] = _zipf(random, PREDICATES, first[-1])[:, None] + 1
    dictionaries = {
        "idx_to_label": {n: f"thing {n}" for n in range(1, NAMES + 1)},
        "idx_to_predicate": {n: f"relation {n}" for n in range(1, PREDICATES + 1)},
    }
    (root / "VG-SGG-dicts.json").write_text(json.dumps(dictionaries))
    ids = [i for i in range(images + len(CORRUPT_IDS)) if i not in CORRUPT_IDS][:images]
    index = [{"image_id": i, "width": SIZE[0], "height": SIZE[1]} for i in ids]
    (root / "image_data.json").write_text(json.dumps(index))
    Image.new("RGB", SIZE, "grey").save(jpeg := io.BytesIO(), "JPEG")
    for i in ids if photos else ():
        (root / "VG_100K" / f"{i}.jpg").write_bytes(jpeg.getvalue())


def frozen_outputs(annotations: Annotations, folder: Path, queries: int = 100) -> None:
    """Detections that hold half the annotated boxes, and features that hint at their names."""
    random = np.random.default_rng(0)
    found, given = (annotations.has_photo * n for n in (queries, np.diff(annotations.box_offsets)))
    offsets = ragged.to_offsets(found)
    image, index = ragged.owners(offsets), ragged.positions(offsets)
    centre, extent = np.split(_boxes(random, offsets[-1]).astype(np.float32), 2, axis=1)
    corners = np.hstack([centre - extent / 2, centre + extent / 2])
    labels = random.integers(len(annotations.names), size=len(corners))
    copies = (index < given[image]) & (random.random(len(corners)) < 0.5)
    sources = (annotations.box_offsets[image] + index)[copies]
    corners[copies] = 0.99 * annotations.boxes[sources] / scale(annotations.sizes)[image[copies]]
    labels[copies] = annotations.labels[sources]
    card = {"kind": "detr", "model": "made/up", "short_side": 480, "precision": "fp32"}
    card |= {"revision": "0"}
    detections = Detections(
        paths=annotations.photos,
        offsets=offsets,
        corners=corners,
        scores=(0.99 - index / (queries + 2)).astype(np.float32),
        classes=(labels % CLASSES).astype(np.int16),
        source=card | {"classes": [f"class {n}" for n in range(CLASSES)]},
    )
    files.save(folder / "detections.h5", detections)
    NO_HEAD.save(folder / "box_head.h5")

    storage = [{"kind": "halves", "width": 2 * CHANNELS}, {"kind": "fractions", "width": CLASSES}]
    header = Features(
        offsets=ragged.to_offsets(np.concatenate([given, found])),
        encoders=[card | {"storage": storage}],
        digest="0",
    )
    in_photo = annotations.has_photo[ragged.owners(annotations.box_offsets)]
    labels = np.concatenate([annotations.labels[in_photo], labels])
    looks, noise = random.integers(0, 256, (2, 4096, CHANNELS + CLASSES), dtype=np.uint8)
    with h5py.File(folder / "features.h5", "w") as file:
        table = file.create_dataset(TABLE, (len(labels), looks.shape[1]), np.uint8)
        for start in range(0, len(labels), 2**14):
            some = labels[start : start + 2**14]
            rows = looks[some] & noise[random.integers(len(noise), size=len(some))]
            table[start : start + len(some)] = rows
        files.put(file, **vars(header))


def directions(count: int, width: int = 768) -> np.ndarray:
    vectors = np.random.default_rng(count).normal(size=(count, width)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def text(out: Path) -> None:
    """A `text.h5` for the vocabulary of `vg150`."""
    with h5py.File(out, "w") as file:
        card = {"model": "made/up", "revision": "0"}
        card |= {"name_prompts": ["{}"], "predicate_prompts": ["{}"]}
        files.put(file, names=directions(NAMES), predicates=directions(PREDICATES), provenance=card)


def rankings(images: int, boxes: int = 12, triplets: int = 300) -> tuple[Scenes, Scenes]:
    """True graphs, and ranked guesses about the same boxes, slightly moved."""
    random = np.random.default_rng(0)
    centre, extent = np.split(
        _boxes(random, images * boxes).astype(np.float32) * SIZE[1], 2, axis=1
    )
    corners, labels = (
        np.hstack([centre - extent / 2, centre + extent / 2]),
        _zipf(random, NAMES, len(centre)),
    )

    def graphs(count: int, shift: float) -> Scenes:
        ends = random.integers(boxes, size=(2, images * count))
        return Scenes(
            images=list(map(str, range(images))),
            sizes=np.tile(SIZE, (images, 1)),
            box_offsets=np.arange(images + 1) * boxes,
            boxes=corners + shift,
            labels=labels,
            relation_offsets=np.arange(images + 1) * count,
            relations=np.stack(
                [ends[0], _zipf(random, PREDICATES, images * count), ends[1]], 1, dtype=np.int32
            ),
            names=[f"thing {n}" for n in range(NAMES)],
            predicates=[f"relation {n}" for n in range(PREDICATES)],
        )

    return graphs(RELATIONS, 0), graphs(triplets, 5)
