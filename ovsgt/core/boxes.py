"""Box arithmetic. A box is (x1, y1, x2, y2) in pixels, and is x2 - x1 + 1 wide."""

import numpy as np

MATCH_IOU = 0.5
"""The overlap at which the protocol takes a predicted box for a true one."""


def area(boxes: np.ndarray) -> np.ndarray:
    """[..., 4] → [...]."""
    return (boxes[..., 2] - boxes[..., 0] + 1) * (boxes[..., 3] - boxes[..., 1] + 1)


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area shared by broadcastable boxes [..., 4]."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0]) + 1
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1]) + 1
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of broadcastable boxes [..., 4]."""
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared)


def centres(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(x_c / W, y_c / H) of boxes [..., 4] in images of broadcastable sizes [..., 2]."""
    return (boxes[..., :2] + boxes[..., 2:]) / (2 * sizes)


def clip(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Bring boxes [B, 4] inside their photos [B, 2]. An empty box stays, one pixel wide."""
    corners = np.sort(boxes.reshape(-1, 2, 2), axis=1)
    return corners.clip(0, sizes[..., None, :]).reshape(-1, 4).astype(np.float32)


def survivors(clashes: np.ndarray) -> np.ndarray:
    """Which of n boxes, the best first, clash [n, n] with no better box that itself survives."""
    kept = np.ones(len(clashes), dtype=bool)
    for better, worse in np.argwhere(np.triu(clashes, 1)).tolist():
        if kept[better]:
            kept[worse] = False
    return kept
