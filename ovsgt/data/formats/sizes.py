"""Mending the few wrong sizes that every large published data set has."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from ovsgt.core import ragged
from ovsgt.core.errors import InputError, some
from ovsgt.data.formats.part import Part, check_sizes, differ
from ovsgt.data.formats.placement import misplaced_in_file, misplaced_in_image, overshoot
from ovsgt.data.formats.records import refuse
from ovsgt.data.photos import is_turned

_OUTSIDE = (
    "the box lies far outside its photo; check the order of its four numbers, "
    "and that the photo has the size at which the boxes were drawn"
)


def extent(boxes: np.ndarray) -> np.ndarray:
    """The least size [2] that holds boxes [B, 4]."""
    return np.ceil(boxes[:, 2:].max(axis=0, initial=0)) + 1


def mend_sizes(part: Part, root: Path) -> Part:
    """Mend sizes that the photo or the boxes contradict, if they are few. Otherwise, refuse."""
    scenes = replace(part.scenes, sizes=part.scenes.sizes.copy(), boxes=part.scenes.boxes.copy())
    owners, few = ragged.owners(scenes.box_offsets), max(3, len(scenes) // 100)
    boxes_of = np.split(scenes.boxes, scenes.box_offsets[1:-1])
    wrong = np.flatnonzero(differ(scenes.sizes, part.photo_sizes))
    if len(wrong) > few:
        check_sizes(part.source, scenes, part.photo_sizes)
    for image in wrong:
        real, photo = part.photo_sizes[image], root / part.photos[image]
        boxes_of[image] *= np.tile(_scale(boxes_of[image], scenes.sizes[image], real, photo), 2)
        scenes.sizes[image] = real

    cramped = [i for i in np.unique(owners[misplaced_in_image(scenes)]) if not part.photos[i]]
    if len(cramped) > few:
        cramped = []
    for image in cramped:
        scenes.sizes[image] = extent(boxes_of[image])

    misplaced = misplaced_in_image(scenes)
    tolerated = np.unique(owners[misplaced])
    misplaced &= len(tolerated) > len(scenes) / 200
    refuse(scenes, part.source, "object", misplaced | misplaced_in_file(scenes), _OUTSIDE)
    changes: dict[str, Collection[int]] = {
        "wrong size, so the photo's holds": wrong,
        "size too small, so the boxes' extent holds": cramped,
        "boxes far outside the photo": tolerated,
    }
    notes = [
        f"{part.source}: {what}: {some([scenes.images[i] for i in images])}"
        for what, images in changes.items()
        if len(images)
    ]
    return replace(part, scenes=scenes, notes=notes)


def _scale(boxes: np.ndarray, stated: np.ndarray, real: np.ndarray, photo: Path) -> np.ndarray:
    """The factors [2] that take boxes to their photo, whose size is not the stated one.

    Boxes tend to fill their photo, so they were drawn at the smaller size that holds them.
    """
    fits_stated, fits_real = (not overshoot(boxes, size).any() for size in (stated, real))
    resized = np.allclose(stated * real.max() / stated.max(), real, rtol=0.02, atol=1)
    if fits_stated and resized and (not fits_real or stated.max() < real.max()):
        return real / stated
    if fits_stated and (not fits_real or is_turned(photo)):
        raise InputError(
            f"{photo}: {real[0]}×{real[1]} when upright, but its boxes were drawn on a turned or "
            f"cropped copy of {stated[0]}×{stated[1]}; supply that copy, or correct the boxes"
        )
    return np.ones(2)
