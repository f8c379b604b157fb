"""Whether boxes lie in their photo, and how they may have been meant if they do not."""

import numpy as np

from ovsgt.core import ragged
from ovsgt.core.scenes import Scenes

SLACK = 8  # Pixels over the edge that are no more than a slip of the hand.

# Each takes a box's four numbers to x1, y1, x2, y2.
_READINGS = {
    "x, y, width, height": lambda x, y, w, h: (x, y, x + w, y + h),
    "centre x, centre y, width, height": lambda x, y, w, h: (
        (x - w / 2, y - h / 2, x + w / 2, y + h / 2)
    ),
    "y1, y2, x1, x2": lambda y1, y2, x1, x2: (x1, y1, x2, y2),
    "y1, x1, y2, x2": lambda y1, x1, y2, x2: (x1, y1, x2, y2),
    "x1, x2, y1, y2": lambda x1, x2, y1, y2: (x1, y1, x2, y2),
}


def inverted(boxes: np.ndarray) -> np.ndarray:
    """Which boxes [B, 4] end before they start."""
    return (boxes[:, 2] < boxes[:, 0]) | (boxes[:, 3] < boxes[:, 1])


def overshoot(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How far boxes [B, 4] leave photos [B, 2] or [2], as a share of the side; 0 if unknown."""
    sides = np.tile(sizes, 2)
    pixels = np.maximum(-boxes, boxes - sides)
    return np.where((pixels > SLACK) & (sides > 0), pixels / sides.clip(min=1), 0).max(axis=1)


def _overshoots(scenes: Scenes) -> np.ndarray:
    return overshoot(scenes.boxes, scenes.sizes[ragged.owners(scenes.box_offsets)])


def misplaced_in_file(scenes: Scenes) -> np.ndarray:
    """The boxes [B] that are over by a tenth, if they are too many to be slips.

    In GQA they are 0.03% of all, and at 1.25 times the photo's scale about a third.
    """
    over = _overshoots(scenes) > 0.1
    return over & (over.sum() > 0.15 * len(over))


def misplaced_in_image(scenes: Scenes) -> np.ndarray:
    """The boxes [B] that are over by a quarter, in images where half of the boxes are."""
    over = _overshoots(scenes) > 0.25
    counts = np.diff(scenes.box_offsets)
    return over & np.repeat(2 * np.diff(ragged.keep(scenes.box_offsets, over)) >= counts, counts)


def other_readings(image: Scenes) -> list[str]:
    """The orders of the four numbers in which all boxes of one image would be sound."""
    read = {name: np.stack(order(*image.boxes.T), axis=1) for name, order in _READINGS.items()}
    return [
        name
        for name, boxes in read.items()
        if not (inverted(boxes).any() or overshoot(boxes, image.sizes).any())
    ]
