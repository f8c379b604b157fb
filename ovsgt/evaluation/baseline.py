"""The frequency baseline (Zellers et al., 2018): the predicate from the two names alone."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ovsgt.graphs.structure import edges
from ovsgt.model.batch import Batch
from ovsgt.scenes import Scenes

APART = -30.0  # A log score low enough that overlapping pairs come first.


class FrequencyBaseline:
    """p(predicate | subject's name, object's name) in train, smoothed by one count in all."""

    def __init__(self, train: Scenes) -> None:
        self.names, size = len(train.names), len(train.predicates)
        pairs, predicates = np.divmod(train.triples(), size)
        known, rows = np.unique(pairs, return_inverse=True)
        self.known = torch.from_numpy(known)
        counts = np.zeros((len(known) + 1, size), dtype=np.float32)  # The last row: any other pair.
        np.add.at(counts, (rows, predicates), 1)
        counts += (counts.sum(axis=0) + 1e-6) / len(pairs)
        self.table = torch.from_numpy(np.log(counts / counts.sum(axis=1, keepdims=True)))
        self.highest = self.table.amax(dim=1)

    def __call__(self, batch: Batch, labels: np.ndarray) -> tuple[Batch, "BaselineScores"]:
        """Score all pairs, whatever the model's pruning. Also returns that complete graph."""
        batch = batch._replace(features=batch.features[:0]).to(torch.device("cpu"))
        offsets = batch.offsets.numpy()
        s, o = edges(np.empty((len(labels), 0), dtype=int), offsets)
        x1, y1, x2, y2 = batch.boxes.numpy().T.copy()
        apart = (x1[s] > x2[o]) | (x1[o] > x2[s]) | (y1[s] > y2[o]) | (y1[o] > y2[s])
        pairs = torch.from_numpy(labels[s].astype(np.int64) * self.names + labels[o])
        rows = torch.searchsorted(self.known, pairs).clamp(max=len(self.known) - 1)
        rows = torch.where(self.known[rows] == pairs, rows, len(self.known))
        complete = batch._replace(subjects=torch.from_numpy(s), objects=torch.from_numpy(o))
        return complete, BaselineScores(self, rows, torch.from_numpy(apart) * APART)


@dataclass(frozen=True)
class BaselineScores:
    baseline: FrequencyBaseline
    rows: Tensor  # [E]
    penalty: Tensor  # [E]

    def best(self) -> Tensor:
        return self.baseline.highest[self.rows] + self.penalty

    def of(self, edges: Tensor) -> Tensor:
        return self.baseline.table[self.rows[edges]] + self.penalty[edges, None]
