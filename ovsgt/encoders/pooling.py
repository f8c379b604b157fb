"""From a map of a whole photo to a vector for each box."""

import torch
from torch import Tensor
from torch.nn import functional as F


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


def as_map(patches: Tensor, values: Tensor, stride: int) -> Tensor:
    """A ViT's patch tokens [B, h · w, C] for pixels [B, 3, H, W] → [B, C, h, w]."""
    return patches.mT.unflatten(2, (values.shape[2] // stride, -1))
