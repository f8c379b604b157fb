"""Phrases whose truth the boxes alone decide. Annotators write so few that no network learns it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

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


def spatial_chances(boxes: np.ndarray, phrases: Sequence[str]) -> dict[int, np.ndarray]:
    """For each spatial phrase, by its index, the chance [N, N] that it holds in the picture."""
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2] + 1
    reach = sides[:, None] + sides
    offsets = (centres - centres[:, None]) / reach  # [N, N, 2]; at ±0.5 the boxes just touch.
    x, y = np.moveaxis(offsets, 2, 0)
    gaps = np.linalg.norm((abs(offsets) - 0.5).clip(0) * reach, axis=2)
    near = expit((0.25 - gaps / reach.max(axis=2)) / MARGIN)

    def beyond(offset: np.ndarray) -> np.ndarray:
        return expit((offset - 2 * MARGIN) / MARGIN)

    chances = {
        "left": beyond(x),
        "right": beyond(-x),
        "above": beyond(y),
        "below": beyond(-y),
        "near": near,
        "beside": near * beyond(abs(x) - abs(y)),
    }
    kinds = (KINDS.get(stem(phrase)) for phrase in phrases)
    return {
        n: chances[kind] * ~np.eye(len(boxes), dtype=bool) for n, kind in enumerate(kinds) if kind
    }
