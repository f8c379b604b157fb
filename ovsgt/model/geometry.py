"""Where boxes lie, alone (Eq. 6) and in pairs (§3.3.1, step 3)."""

import torch
from torch import Tensor

from ovsgt.graphs.batch import Batch

SMALLEST_SIDE = 0.005  # Keeps the ratios of empty boxes finite.
SHAPE_WIDTH = 6


def _sides(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=SMALLEST_SIDE)


def _centres(boxes: Tensor) -> Tensor:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def shape(batch: Batch) -> Tensor:
    """Each box's corners and log sides [N, SHAPE_WIDTH], roughly in -1..1."""
    return torch.cat([batch.boxes * 2 - 1, _sides(batch.boxes).log() + 1.5], dim=1)


def position_width(eigenvectors: int, rich: bool) -> int:
    return (eigenvectors or 4) + 2 + SHAPE_WIDTH * rich


def position(batch: Batch, rich: bool) -> Tensor:
    """p(j) = [v_1[j], …, v_k[j], x_c / W, y_c / H] (Eq. 6), and if `rich` the box's shape.

    With no eigenvectors, the box's corners take their place: Table 3's "scaled coordinates".
    """
    parts = [batch.eigenvectors if batch.eigenvectors.shape[1] else batch.boxes]
    parts.append(_centres(batch.boxes))
    return torch.cat([*parts, shape(batch)] if rich else parts, dim=1)


def edge_width(rich: bool) -> int:
    return 19 if rich else 3


def edge_features(batch: Batch, rich: bool) -> Tensor:
    """Each edge's IoU and the offset between its centres [E, 3].

    `rich` adds how much of each box lies in the other, the ratio of their sides, and the offsets
    of the corners and centres in units of the boxes' own sides.
    """
    boxes = batch.boxes
    table = torch.cat([boxes, _centres(boxes), _sides(boxes)], dim=1).T.contiguous()
    s, o = table.index_select(1, batch.subjects), table.index_select(1, batch.objects)
    width, height = (torch.minimum(s[2:4], o[2:4]) - torch.maximum(s[:2], o[:2])).clamp(min=0)
    shared, areas = width * height, torch.stack([s[6] * s[7], o[6] * o[7]])
    offsets = s[:6] - o[:6]
    rows = [(shared / (areas.sum(0) - shared))[None], offsets[4:]]
    if rich:
        relative = torch.cat([offsets / s[6:].repeat(3, 1), offsets / o[6:].repeat(3, 1)])
        squashed = relative.abs().log1p().copysign(relative)
        rows += [2 * shared / areas, (s[6:] / o[6:]).log(), squashed]
    return torch.cat(rows).T
