"""Where boxes lie, alone (Eq. 6) and in pairs (§3.3.1, step 3)."""

from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import torch
from pydantic import AfterValidator
from torch import Tensor

from ovsgt.core import boxes
from ovsgt.graphs.batch import Batch

SMALLEST_SIDE = 0.005  # Keeps the ratios of empty boxes finite.


def _sides(corners: Tensor) -> Tensor:
    return (corners[:, 2:] - corners[:, :2]).clamp(min=SMALLEST_SIDE)


def _centres(corners: Tensor) -> Tensor:
    return (corners[:, :2] + corners[:, 2:]) / 2


def shape(batch: Batch) -> Tensor:
    """Each box's corners and log sides [N, 6], roughly in -1..1."""
    return torch.cat([batch.boxes * 2 - 1, _sides(batch.boxes).log() + 1.5], dim=1)


def position(batch: Batch, rich: bool) -> Tensor:
    """p(j) = [v_1[j], …, v_k[j], x_c / W, y_c / H] (Eq. 6), and if `rich` the box's shape.

    With no eigenvectors, the box's corners take their place: Table 3's "scaled coordinates".
    """
    parts = [batch.eigenvectors if batch.eigenvectors.shape[1] else batch.boxes]
    parts.append(_centres(batch.boxes))
    return torch.cat([*parts, shape(batch)] if rich else parts, dim=1)


def position_width(eigenvectors: int, rich: bool) -> int:
    return position(Batch.example(eigenvectors), rich).shape[1]


class End(NamedTuple):
    """The subjects or the objects of E edges, in fractions of the image. Rows are fastest."""

    corners: Tensor  # [4, E] x1, y1, x2, y2
    centre: Tensor  # [2, E]
    sides: Tensor  # [2, E]


EdgeFeature = Callable[[End, End], Tensor]
EDGE_FEATURES: dict[str, EdgeFeature] = {}


def edge_feature(feature: EdgeFeature) -> EdgeFeature:
    """List a function from the subjects and the objects to rows [·, E], under its name."""
    EDGE_FEATURES[feature.__name__] = feature
    return feature


@edge_feature
def iou(s: End, o: End) -> Tensor:
    return boxes.iou(s.corners.T, o.corners.T, pixel=0, least=SMALLEST_SIDE)[None]


@edge_feature
def offset(s: End, o: End) -> Tensor:
    return s.centre - o.centre


@edge_feature
def containment(s: End, o: End) -> Tensor:
    """How much of each box lies in the other."""
    shared = boxes.intersection(s.corners.T, o.corners.T, pixel=0)
    return 2 * shared / torch.stack([width * height for width, height in (s.sides, o.sides)])


@edge_feature
def size_ratio(s: End, o: End) -> Tensor:
    return (s.sides / o.sides).log()


@edge_feature
def relative_offsets(s: End, o: End) -> Tensor:
    """Between the corners and between the centres, in units of each box's sides, and squashed."""
    offsets = torch.cat([s.corners - o.corners, s.centre - o.centre])
    relative = torch.cat([offsets / end.sides.repeat(3, 1) for end in (s, o)])
    return relative.abs().log1p() * relative.sign()


PAPER = "iou", "offset"
RICH = (*PAPER, "containment", "size_ratio", "relative_offsets")


def _is_listed(name: str) -> str:
    if name not in EDGE_FEATURES:
        raise ValueError(f"the edge features are {', '.join(EDGE_FEATURES)}")
    return name


EdgeFeatureName = Annotated[str, AfterValidator(_is_listed)]


def edge_features(batch: Batch, names: Sequence[str]) -> Tensor:
    """The named features [E, ·] of each edge."""
    table = torch.cat([batch.boxes, _centres(batch.boxes), _sides(batch.boxes)], 1).T.contiguous()
    s, o = (
        End(*table.index_select(1, e).split([4, 2, 2])) for e in (batch.subjects, batch.objects)
    )
    return torch.cat([EDGE_FEATURES[name](s, o) for name in names]).T


def edge_width(names: Sequence[str]) -> int:
    return edge_features(Batch.example(), names).shape[1]
