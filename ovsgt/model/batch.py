"""Graphs as the networks take them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ovsgt.graphs.structure import Structure, edges


class Batch(NamedTuple):
    """G graphs with N nodes and E edges in all. It holds no names and no relations."""

    offsets: Tensor  # [G + 1] of the nodes
    boxes: Tensor  # [N, 4] x1, y1, x2, y2 as fractions of the image
    confidence: Tensor  # [N] the detector's score; 1 for a given box
    eigenvectors: Tensor  # [N, m]
    pictured: Tensor  # [F] the nodes that have visual features
    features: Tensor  # [F, bytes] as stored
    subjects: Tensor  # [E] ascending
    objects: Tensor  # [E]

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=non_blocking) for tensor in self))


def make_batch(
    offsets: np.ndarray,
    boxes: np.ndarray,
    sizes: np.ndarray,
    confidence: np.ndarray,
    structure: Structure,
    pictured: np.ndarray,
    features: np.ndarray,
) -> Batch:
    """Batch graphs from their boxes [N, 4] in pixels, sizes [G, 2] and `pictured` flags [G]."""
    counts = np.diff(offsets)
    arrays = (
        offsets,
        boxes / np.repeat(np.tile(sizes, 2), counts, axis=0).astype(np.float32),
        confidence,
        structure.eigenvectors.astype(np.float32),
        np.flatnonzero(np.repeat(pictured, counts)),
        features,
        *edges(structure.neighbours, offsets),
    )
    return Batch(*map(torch.from_numpy, arrays))
