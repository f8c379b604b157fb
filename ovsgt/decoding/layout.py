"""Phrases whose truth the boxes alone decide. Annotators write so few that no network learns it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ovsgt.core.grammar import stem

# An offset of this share of the two boxes' sides makes a direction 73% sure.
MARGIN = 0.05
WORDINGS = {
    "left": ["left of", "to left of", "on left of", "on left side of", "to left side of"],
    "right": ["right of", "to right of", "on right of", "on right side of", "to right side of"],
    "above": ["above", "higher than"],
    "below": ["below", "lower than"],
    "near": ["near", "close to", "nearby", "near to"],
    "beside": ["next to", "beside", "adjacent to", "alongside"],
}
KINDS = {stem(phrase): kind for kind, phrases in WORDINGS.items() for phrase in phrases}
# Where the first holds of a pair, the second holds of the pair turned round.
CONVERSES = {"behind": "in front of", "in front of": "behind", "under": "above", "below": "above"}
CONVERSES |= {"above": "under", "over": "under"} | {w: w for w in ("near", "next to", "beside")}


def spatial_chances(table: Tensor, boxes: Tensor, phrases: Sequence[str]) -> Tensor:
    """The chances `table` [N, N, P], with each spatial phrase's as the picture shows it."""
    kinds = [KINDS.get(stem(phrase), "") for phrase in phrases]
    if not any(kinds):
        return table
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2] + 1
    reach = sides[:, None] + sides
    offsets = (centres - centres[:, None]) / reach  # [N, N, 2]; at ±0.5 the boxes just touch.
    x, y = offsets.unbind(dim=2)
    gaps = ((offsets.abs() - 0.5).relu() * reach).square().sum(dim=2).sqrt()
    near = ((0.25 - gaps / reach.amax(dim=2)) / MARGIN).sigmoid()

    def beyond(offset: Tensor) -> Tensor:
        return ((offset - 2 * MARGIN) / MARGIN).sigmoid()

    chances = {
        "left": beyond(x),
        "right": beyond(-x),
        "above": beyond(y),
        "below": beyond(-y),
        "near": near,
        "beside": near * beyond(x.abs() - y.abs()),
    }
    others = 1 - torch.eye(boxes.shape[0])
    columns = (chances[kind] * others if kind else table[..., n] for n, kind in enumerate(kinds))
    return torch.stack([*columns], dim=2)
