"""The frequency baseline (Zellers et al., 2018): the predicate from the two names alone."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ovsgt.core.scenes import Scenes
from ovsgt.decoding.counts import Counts
from ovsgt.graphs.batch import Batch
from ovsgt.graphs.structure import edges

DOUBT = 5  # Added to each pair's count, so that a pair of names seen rarely ranks lower.
APART = -30.0  # A log score low enough that overlapping pairs come first.
CHUNK_PAIRS = 2048


class FrequencyBaseline:
    """p(predicate | subject's name, object's name) in train."""

    def __init__(self, train: Scenes) -> None:
        triples = torch.from_numpy(train.counted_triples())
        self.counts = Counts(triples, len(train.names), len(train.predicates))
        rows = torch.arange(len(self.counts.lengths)).split(CHUNK_PAIRS)
        self.highest = torch.cat([self.log_p(some).amax(dim=1) for some in rows])

    def log_p(self, rows: Tensor) -> Tensor:
        """[E, P] for some pairs of names. The predicates' shares break ties."""
        counts = self.counts.by_pair(rows) + 0.01 * self.counts.shares + 1e-9
        return (counts / (counts.sum(dim=1, keepdim=True) + DOUBT)).log()

    def __call__(
        self, batch: Batch, labels: np.ndarray, origins: np.ndarray
    ) -> tuple[Batch, BaselineScores]:
        """Score all pairs, whatever the model's pruning. Also returns that complete graph."""
        batch = batch._replace(features=batch.features[:0]).to(torch.device("cpu"))
        s, o = edges(np.empty((len(labels), 0), dtype=int), batch.offsets.numpy())
        x1, y1, x2, y2 = batch.boxes.numpy().T.copy()
        distinct = origins[s] != origins[o]  # Else it is one detection under two names.
        s, o = s[distinct], o[distinct]
        apart = (x1[s] > x2[o]) | (x1[o] > x2[s]) | (y1[s] > y2[o]) | (y1[o] > y2[s])
        rows = self.counts.rows(
            torch.from_numpy(labels[s]).long(), torch.from_numpy(labels[o]).long()
        )
        complete = batch._replace(subjects=torch.from_numpy(s), objects=torch.from_numpy(o))
        return complete, BaselineScores(self, rows, torch.from_numpy(apart) * APART)


@dataclass(frozen=True)
class BaselineScores:
    baseline: FrequencyBaseline
    rows: Tensor  # [E]
    penalty: Tensor  # [E]

    def ceiling(self) -> Tensor:
        return self.baseline.highest[self.rows] + self.penalty

    def best(self, edges: Tensor) -> Tensor:
        return self.baseline.highest[self.rows[edges]] + self.penalty[edges]

    def of(self, edges: Tensor) -> Tensor:
        return self.baseline.log_p(self.rows[edges]) + self.penalty[edges, None]
