"""One photo's graph, as `graphs/structure.py` builds it, but in operators that ONNX has."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.core.boxes import area, centres, intersection
from ovsgt.graphs.structure import GraphParams

SQUARINGS = 30  # They part two eigenvalues that differ by a millionth.


def _distances(boxes: Tensor, size: Tensor) -> Tensor:
    points = centres(boxes, size)
    return (points[:, None] - points).square().sum(dim=2).sqrt()


def _others(boxes: Tensor) -> Tensor:
    indices = torch.arange(boxes.shape[0])
    return indices[:, None] != indices


def edges(boxes: Tensor, size: Tensor, params: GraphParams) -> tuple[Tensor, Tensor]:
    """The subjects [E] and objects [E] of the k-NN graph over boxes [N, 4] in a photo's pixels."""
    joined = _others(boxes)
    if params.k:
        inside = intersection(boxes[:, None], boxes) / area(boxes)[:, None]
        distance = _distances(boxes, size) + params.overlap * (1 - inside).clamp(min=0)
        near = distance.where(joined, torch.inf).argsort(dim=1).argsort(dim=1) < params.k
        joined = joined & (near | near.T)
    subjects, objects = joined.nonzero().unbind(dim=1)
    return subjects, objects


def eigenvectors(boxes: Tensor, size: Tensor, count: int) -> Tensor:
    """Eq. 4-6 [N, count], by repeated squaring and deflation."""
    others = _others(boxes)
    adjacency = (others / (1 + _distances(boxes, size))).double()
    scale = adjacency.sum(dim=1).clamp(min=1e-12).rsqrt()
    matrix = adjacency * scale * scale[:, None] + 2.0 * ~others  # All its eigenvalues are positive.
    vectors = [boxes.new_zeros(boxes.shape[0], 0)]
    for n in range(count):
        power = matrix
        for step in range(SQUARINGS):
            power = power @ power
            if step % 5 == 4:  # Often enough to stay within float64's range.
                power = power / power.abs().max().clamp(min=1e-30)
        # It is now v vᵀ, whose row of the largest entry has that entry positive. Of two equal
        # entries, that of the box that ends higher counts.
        sizes = F.normalize(power.abs().sum(dim=1), dim=0).float()
        row = ((sizes * 1e4).round() - boxes[:, 3] / size[1] / 2).argmax()
        vector = F.normalize(power.index_select(0, row[None]), dim=1)
        matrix = matrix - (vector @ matrix @ vector.T) * (vector.T @ vector)
        vectors.append(vector.T.float() * (others.any(dim=0).sum().clamp(min=1) > n))
    return torch.cat(vectors, dim=1)
