"""What a box looks like, in about 1 KB. Detected and given boxes are described alike.

A row holds the backbone's last two maps, averaged over the box and narrowed to `CHANNELS` each,
at 4 bits a value; then one byte for each of the detector's classes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

CHANNELS = 1024
LEVELS = 15


def _coverage(low: Tensor, high: Tensor, cells: int) -> Tensor:
    """The weight [N, cells] of each cell along one axis, for spans of at least one cell."""
    borders = torch.arange(cells + 1, device=low.device) / cells
    centre, half = (low + high)[:, None] / 2, ((high - low)[:, None] / 2).clamp(min=0.5 / cells)
    inside = torch.minimum(centre + half, borders[1:]) - torch.maximum(centre - half, borders[:-1])
    return F.normalize(inside.clamp(min=0), p=1, dim=1)


def pool(feature_map: Tensor, boxes: Tensor) -> Tensor:
    """The mean [N, C] of a map [C, H, W] over boxes [N, 4], given as fractions of the photo."""
    rows = _coverage(boxes[:, 1], boxes[:, 3], feature_map.shape[1])
    columns = _coverage(boxes[:, 0], boxes[:, 2], feature_map.shape[2])
    weights = (rows[:, :, None] * columns[:, None]).flatten(1)
    return weights @ feature_map.float().flatten(1).T


def _levels(pooled: Tensor) -> Tensor:
    """[N, C] → [N, CHANNELS] in 0..LEVELS. The square root spends the levels on small values."""
    roots = F.adaptive_avg_pool1d(pooled[:, None], CHANNELS)[:, 0].clamp(min=0).sqrt()
    return (roots * LEVELS / roots.amax(1, keepdim=True).clamp(min=1e-6)).round().to(torch.uint8)


def class_evidence(boxes: Tensor, found: Tensor, probabilities: Tensor) -> Tensor:
    """For boxes [N, 4], the best IoU² · √p [N, C] among the queries [Q, 4] with classes [Q, C]."""
    sides = torch.minimum(boxes[:, None, 2:], found[:, 2:]) - torch.maximum(
        boxes[:, None, :2], found[:, :2]
    )
    shared = sides.clamp(min=0).prod(-1)
    areas = [(box[:, 2:] - box[:, :2]).prod(-1) for box in (boxes, found)]
    iou = shared / (areas[0][:, None] + areas[1] - shared).clamp(min=1e-12)
    return (iou[..., None].square() * probabilities.sqrt()).amax(1)


def describe(boxes: Tensor, maps: Sequence[Tensor], found: Tensor, probabilities: Tensor) -> Tensor:
    """The stored rows [N, CHANNELS + C] of boxes [N, 4], as bytes."""
    high, low = _levels(pool(maps[-1], boxes)), _levels(pool(maps[-2:][0], boxes))
    evidence = (class_evidence(boxes, found, probabilities) * 255).round().to(torch.uint8)
    return torch.cat([high * 16 + low, evidence], dim=1)


def unpacked_width(classes: int) -> int:
    return 2 * CHANNELS + classes


def unpack(rows: Tensor) -> Tensor:
    """Stored rows → features [N, 2 · CHANNELS + C], each map's part of unit length."""
    packed, evidence = rows[:, :CHANNELS], rows[:, CHANNELS:]
    maps = [F.normalize(levels.float(), dim=1) for levels in (packed >> 4, packed & 15)]
    return torch.cat([*maps, evidence / 255], dim=1)
