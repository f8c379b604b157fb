"""A box head that starts from a trained model's, and keeps finding that model's boxes."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from ovsgt.core import words
from ovsgt.core.boxes import iou, scale
from ovsgt.core.scenes import VALIDATION, Annotations
from ovsgt.detection.joined import JoinedSource
from ovsgt.detection.passes import Passes
from ovsgt.detection.store import TrainedHead
from ovsgt.runtime.cache import Arrays

PHOTOS = 100  # Of validation. They suffice to choose between two heads.
PRICE = 0.01  # The mean IoU that the data's own boxes may lose.


def starting_weights(folder: Path, revision: str, width: int) -> Arrays:
    """The box head of a model `folder`, if it has one of that width on that backbone."""
    if not (path := folder / "model.json").is_file():
        return {}
    card = json.loads(path.read_bytes()).get("box_head")
    if not card or (card["revision"], card["width"]) != (revision, width):
        return {}
    weights, prefix = load_file(folder / "model.safetensors"), "box_head."
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def _fit(trained: TrainedHead, data: Annotations, passes: Passes) -> float:
    """The mean IoU of validation's annotated boxes with the nearest that a head finds."""
    source = JoinedSource.of(None, trained, passes.dist.device)
    photos, nearest = words.lookup(data.photos, passes.photos.paths), [np.zeros(1)]
    for image in data.photographed(VALIDATION)[:PHOTOS]:
        true = data.take(image[None])
        found = source(passes[photos[image]]).corners * scale(true.sizes)
        nearest.append(iou(true.boxes[:, None], found).max(axis=1))
    return float(np.concatenate(nearest).mean())


def halfway_back(
    tuned: TrainedHead, start: Arrays, data: Annotations, passes: Passes
) -> TrainedHead:
    """The mean of the two heads' weights (Wortsman et al., 2022), unless validation objects.

    Tuning teaches that whatever the data does not box is nothing. The mean finds both kinds.
    """
    mean = replace(tuned, weights={n: (w + start[n]) / 2 for n, w in tuned.weights.items()})
    return mean if _fit(mean, data, passes) > _fit(tuned, data, passes) - PRICE else tuned
