"""From scored edges to each image's best relations. Evaluation and prediction both end here."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ovsgt.core import ragged
from ovsgt.graphs.batch import Batch


class Scores(Protocol):
    """Log scores of a batch's edges for P predicates."""

    def best(self) -> Tensor:
        """Each edge's highest [E]."""

    def of(self, edges: Tensor) -> Tensor:
        """All [n, P] of some edges."""


@dataclass(frozen=True)
class Ranking:
    """R relations of G graphs, each graph's best first."""

    offsets: np.ndarray  # [G + 1]
    relations: np.ndarray  # [R, 3] subject, predicate, object; boxes count from 0 in each graph
    scores: np.ndarray  # [R] subject × predicate × object


def rank(batch: Batch, scores: Scores, box_scores: Tensor, top: int, per_pair: int = 1) -> Ranking:
    """The `per_pair` best predicates of each graph's `top` best pairs.

    With more than one a pair, the `top` best triplets overall are listed too. The list then
    holds the first `top` of every variant in the protocol, since no triplet beats its pair's best.
    """
    pair_scores = (box_scores[batch.subjects] * box_scores[batch.objects]).log()
    best = (scores.best() + pair_scores).cpu().numpy()
    offsets, subjects, objects = (x.cpu().numpy() for x in (batch.offsets, *batch[-2:]))
    edge_offsets = np.searchsorted(subjects, offsets)
    edges = _largest(best, edge_offsets, top)

    chosen = torch.from_numpy(edges).to(pair_scores.device)
    table = scores.of(chosen) + pair_scores[chosen, None]
    listed = torch.zeros_like(table, dtype=torch.bool)
    listed.scatter_(1, table.topk(min(per_pair, table.shape[1]), sorted=False).indices, True)
    values, kept = table.cpu().numpy().ravel(), listed.cpu().numpy().ravel()
    if per_pair > 1:
        kept[_largest(values, np.searchsorted(edges, edge_offsets) * table.shape[1], top)] = True

    cells = np.flatnonzero(kept)
    edge, predicate = edges[cells // table.shape[1]], cells % table.shape[1]
    graph = np.searchsorted(edge_offsets, edge, side="right") - 1
    relations = np.stack(
        [subjects[edge] - offsets[graph], predicate, objects[edge] - offsets[graph]]
    )
    order = np.lexsort((-values[cells], graph))
    return Ranking(
        offsets=ragged.to_offsets(np.bincount(graph, minlength=len(offsets) - 1)),
        relations=relations.T[order].astype(np.int32),
        scores=np.exp(values[cells][order], dtype=float),
    )


def _largest(values: np.ndarray, offsets: np.ndarray, count: int) -> np.ndarray:
    """The rows, ascending, of each group's `count` largest values. Earlier rows win ties."""
    kept = np.ones(len(values), dtype=bool)
    for group in np.flatnonzero(np.diff(offsets) > count):
        rows = slice(offsets[group], offsets[group + 1])
        bar = np.partition(values[rows], -count)[-count]
        kept[rows] = above = values[rows] > bar
        kept[rows][np.flatnonzero(values[rows] == bar)[: count - above.sum()]] = True
    return np.flatnonzero(kept)
