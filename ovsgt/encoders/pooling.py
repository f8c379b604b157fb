"""From a map of a whole photo to a vector for each box."""

import torch
from torch import Tensor
from torch.nn import functional as F

LIKENESS = 0.1  # The gap in cosine that makes a cell e times less of a look-alike.
SHARPNESS = 4


def _coverage(low: Tensor, high: Tensor, cells: int) -> Tensor:
    """The weight [N, cells] of each cell along one axis, for spans of at least one cell."""
    borders = torch.arange(cells + 1, device=low.device) / cells
    centre, half = (low + high)[:, None] / 2, ((high - low)[:, None] / 2).clamp(min=0.5 / cells)
    inside = torch.minimum(centre + half, borders[1:]) - torch.maximum(centre - half, borders[:-1])
    return F.normalize(inside.clamp(min=0), p=1, dim=1)


def _weights(feature_map: Tensor, boxes: Tensor) -> Tensor:
    """Each cell's share [N, H · W] of each box."""
    rows = _coverage(boxes[:, 1], boxes[:, 3], feature_map.shape[1])
    columns = _coverage(boxes[:, 0], boxes[:, 2], feature_map.shape[2])
    return (rows[:, :, None] * columns[:, None]).flatten(1)


def pool(feature_map: Tensor, boxes: Tensor) -> Tensor:
    """The mean [N, C] of a map [C, H, W] over boxes [N, 4], given as fractions of the photo."""
    return _weights(feature_map, boxes) @ feature_map.float().flatten(1).T


def pool_masked(feature_map: Tensor, boxes: Tensor) -> Tensor:
    """`pool` over the thing that each box is drawn around, and not over what lies behind it.

    A cell counts by the share of its look-alikes in the photo that lie in the box too. So the
    street that goes on beyond a bus's box counts for little, and the bus in full.
    """
    cells, inside = feature_map.float().flatten(1).T, _weights(feature_map, boxes)
    unit = F.normalize(cells - cells.mean(dim=0))
    alike = (unit @ unit.T / LIKENESS).softmax(dim=1)
    contained = F.normalize(inside @ alike.T, p=torch.inf)
    return F.normalize(inside * contained**SHARPNESS, p=1) @ cells


def pool_attended(feature_map: Tensor, logits: Tensor, boxes: Tensor) -> Tensor:
    """`pool` by attention within each box, from the `logits` [heads, H, W] of the cells."""
    attention = (logits.float().flatten(1) + _weights(feature_map, boxes).log()[:, None]).softmax(2)
    return attention.mean(dim=1) @ feature_map.float().flatten(1).T


def zoom(boxes: Tensor, factor: float) -> Tensor:
    """Boxes [N, 4] scaled about their centres, and cut at the photo's edge."""
    return ((boxes[:, :2] + boxes[:, 2:]) / 2).repeat(1, 2).lerp(boxes, factor).clamp(0, 1)
