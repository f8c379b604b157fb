"""Box arithmetic, on arrays and tensors alike. A box is (x1, y1, x2, y2).

In pixels, a box is x2 - x1 + 1 wide, as the evaluation protocol has it. For boxes in fractions of
the photo, give `pixel=0`, and a `least` side that keeps an empty box's ratios finite.
"""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

MATCH_IOU = 0.5
"""The overlap at which the protocol takes a predicted box for a true one."""


def area[Array: (np.ndarray, Tensor)](boxes: Array, pixel: int = 1, least: float = 0) -> Array:
    """[..., 4] → [...]."""
    width, height = (boxes[..., n + 2] - boxes[..., n] + pixel for n in (0, 1))
    return width.clip(min=least) * height.clip(min=least)


def intersection[Array: (np.ndarray, Tensor)](a: Array, b: Array, pixel: int = 1) -> Array:
    """The area shared by broadcastable boxes [..., 4]."""
    width, height = (
        a[..., n + 2].clip(max=b[..., n + 2]) - a[..., n].clip(min=b[..., n]) + pixel
        for n in (0, 1)
    )
    return width.clip(min=0) * height.clip(min=0)


def iou[Array: (np.ndarray, Tensor)](a: Array, b: Array, pixel: int = 1, least: float = 0) -> Array:
    """Intersection over union of broadcastable boxes [..., 4]."""
    shared = intersection(a, b, pixel)
    return shared / (area(a, pixel, least) + area(b, pixel, least) - shared)


def centres[Array: (np.ndarray, Tensor)](boxes: Array, sizes: Array) -> Array:
    """(x_c / W, y_c / H) of boxes [..., 4] in images of broadcastable sizes [..., 2]."""
    return (boxes[..., :2] + boxes[..., 2:]) / (2 * sizes)


def scale(sizes: np.ndarray) -> np.ndarray:
    """What turns fractions of images of `sizes` [..., 2] into pixels [..., 4]."""
    return np.tile(sizes, 2).astype(np.float32)


def clip(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Bring boxes [B, 4] inside their photos [B, 2]. An empty box stays, one pixel wide."""
    corners = np.sort(boxes.reshape(-1, 2, 2), axis=1)
    return corners.clip(0, sizes[..., None, :]).reshape(-1, 4).astype(np.float32)
