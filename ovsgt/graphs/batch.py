"""Graphs as they are stored, and as the networks take them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ovsgt.core import ragged
from ovsgt.core.boxes import scale
from ovsgt.graphs.structure import GraphParams, Structure, build_structure, edges


class Batch(NamedTuple):
    """G graphs with N nodes and E edges in all. It holds no names and no relations."""

    offsets: Tensor  # [G + 1] of the nodes
    boxes: Tensor  # [N, 4] x1, y1, x2, y2 as fractions of the image
    confidence: Tensor  # [N] the detector's score; 1 for a given box
    eigenvectors: Tensor  # [N, m]
    feature_rows: Tensor  # [F] the nodes that have visual features
    features: Tensor  # [F, bytes] as stored
    subjects: Tensor  # [E] ascending
    objects: Tensor  # [E]

    def to(self, device: torch.device, non_blocking: bool = False) -> Batch:
        return Batch(*(tensor.to(device, non_blocking=non_blocking) for tensor in self))

    @staticmethod
    def example(eigenvectors: int = 0) -> Batch:
        """One box joined to itself, on which a feature's width can be measured."""
        first = torch.zeros(1, dtype=torch.long)
        return Batch(
            offsets=torch.tensor([0, 1]),
            boxes=torch.tensor([[0.0, 0, 1, 1]]),
            confidence=torch.ones(1),
            eigenvectors=torch.zeros(1, eigenvectors),
            feature_rows=first[:0],
            features=torch.empty(0, 0, dtype=torch.uint8),
            subjects=first,
            objects=first,
        )


@dataclass(frozen=True, kw_only=True)
class Nodes(Structure):
    """The boxes of G graphs, with all that is known of them but their names."""

    offsets: np.ndarray  # [G + 1]
    sizes: np.ndarray  # [G, 2]
    boxes: np.ndarray  # [N, 4] in pixels
    confidence: np.ndarray  # [N]
    origins: np.ndarray  # [N] the index in its photo of the box that a node was made from
    has_features: np.ndarray  # [G] whether a graph's nodes have rows in `features`
    features: np.ndarray  # [F, bytes]

    @staticmethod
    def join(params: GraphParams, **fields: np.ndarray) -> Nodes:
        """Build the graphs of some boxes, as the `graphs` stage does."""
        structure = build_structure(fields["boxes"], fields["offsets"], fields["sizes"], params)
        origins = ragged.positions(fields["offsets"]).astype(np.int16)
        return Nodes(**vars(structure), **{"origins": origins} | fields)

    def take(
        self, rows: np.ndarray, offsets: np.ndarray, boxes: np.ndarray, params: GraphParams
    ) -> Nodes:
        """New graphs of some nodes, moved to `boxes`. A row may be taken more than once."""
        return Nodes.join(
            params,
            offsets=offsets,
            sizes=self.sizes,
            boxes=boxes,
            origins=self.origins[rows],
            confidence=self.confidence[rows],
            has_features=self.has_features,
            features=self.features[rows] if len(self.features) else self.features,
        )

    def batch(self) -> Batch:
        counts, (subjects, objects) = np.diff(self.offsets), edges(self.neighbours, self.offsets)
        apart = self.origins[subjects] != self.origins[objects]  # Else one box has two names.
        arrays = (
            self.offsets,
            self.boxes / np.repeat(scale(self.sizes), counts, axis=0),
            self.confidence,
            self.eigenvectors.astype(np.float32),
            np.flatnonzero(np.repeat(self.has_features, counts)),
            self.features,
            subjects[apart],
            objects[apart],
        )
        return Batch(*map(torch.from_numpy, arrays))
