"""Another data set's validation images, as a trained model's frozen parts see them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ovsgt.core import ragged
from ovsgt.core.boxes import clip
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import SPLITS, VALIDATION, Annotations
from ovsgt.data import seen
from ovsgt.data.formats import read_folder
from ovsgt.data.photo_list import list_photos
from ovsgt.data.photos import read_photo
from ovsgt.detection.passes import PhotoPass
from ovsgt.evaluation.calibration import IMAGES, Sample
from ovsgt.prediction.frozen import FrozenModels
from ovsgt.runtime.cache import Cache
from ovsgt.runtime.progress import progress


def read_split(root: Path, split: int) -> Annotations:
    """One split of a data set that need have no other."""
    for part in read_folder(root):
        if part.split == split:
            scenes, splits = part.scenes, np.full(len(part.scenes), split, np.int8)
            boxes = clip(scenes.boxes, scenes.sizes[ragged.owners(scenes.box_offsets)])
            return Annotations(
                **vars(replace(scenes, boxes=boxes)), splits=splits, photos=part.photos
            )
    raise InputError(f"{root}: it has no {SPLITS[split]} split; add one, such as val.jsonl")


def samples(
    root: Path, frozen: FrozenModels, trained_on: np.ndarray, cache: Cache
) -> Iterator[Sample]:
    """An image at a time, without those that have one of the marks in `trained_on`."""
    data = read_split(root, VALIDATION)
    digests = list_photos(data, root).digests_of(data)
    images = np.flatnonzero(seen.fresh(data, seen.marks(data, digests), trained_on))
    if not len(images):
        raise InputError(f"{root}: no validation image is both annotated and unseen; add some")
    chosen = np.sort(np.random.default_rng(0).permutation(images)[:IMAGES])
    for image in progress(chosen, "Calibrating", unit="image"):
        truth = data.take(image[None])
        if data.photos[image] and frozen.card.knows_photos:
            photo = read_photo(root / data.photos[image])
            passing = PhotoPass(photo.copy, digests[image], cache, cache.limit)
            found, _ = frozen.detected(photo, passing)
            yield Sample(truth, frozen.given(photo, truth, passing), found, whole=False)
        else:
            yield Sample(truth, frozen.given(None, truth, None), None, whole=False)
