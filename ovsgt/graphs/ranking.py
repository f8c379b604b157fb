"""From scored edges to each graph's best relations."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ovsgt.core import ragged
from ovsgt.core.scenes import Scenes
from ovsgt.graphs.batch import Batch

CHUNK_EDGES = 256  # With a large vocabulary, the scores of many more would not fit.


class Scores(Protocol):
    """Log scores of a batch's edges for P predicates."""

    def ceiling(self) -> Tensor:
        """What no score of each edge exceeds [E]. It is cheap."""

    def best(self, edges: Tensor) -> Tensor:
        """The highest [n] of some edges."""

    def of(self, edges: Tensor) -> Tensor:
        """All [n, P] of some edges."""


@dataclass(frozen=True)
class ScoreTable:
    """Scores that are all at hand."""

    values: Tensor  # [E, P]

    def ceiling(self) -> Tensor:
        return self.values.amax(dim=1)

    def best(self, edges: Tensor) -> Tensor:
        return self.of(edges).amax(dim=1)

    def of(self, edges: Tensor) -> Tensor:
        return self.values[edges]


@dataclass(frozen=True)
class Ranking:
    """R relations of G graphs, each graph's best first."""

    offsets: np.ndarray  # [G + 1]
    relations: np.ndarray  # [R, 3] subject, predicate, object; boxes count from 0 in each graph
    scores: np.ndarray  # [R] subject × predicate × object

    def fill(self, scenes: Scenes) -> Scenes:
        """The same images and boxes, with these relations."""
        return replace(scenes, relation_offsets=self.offsets, relations=self.relations)


def rank(
    batch: Batch, scores: Scores, box_scores: Tensor, top: int | None, per_pair: int = 1
) -> Ranking:
    """The `per_pair` best predicates of each graph's `top` best pairs, or of all its pairs.

    With more than one a pair, the `top` best triplets overall are listed too. The list then
    holds the first `top` of every variant in the protocol, since no triplet beats its pair's best.
    """
    pair_scores = (box_scores[batch.subjects] * box_scores[batch.objects]).log()
    offsets, subjects, objects = (x.cpu().numpy() for x in (batch.offsets, *batch[-2:]))
    edge_offsets, edges = np.searchsorted(subjects, offsets), np.arange(len(subjects))
    if top:
        edges = _best_edges(scores, pair_scores, edge_offsets, top)

    chosen = torch.from_numpy(edges).to(pair_scores.device)
    if per_pair == 1:
        best = [scores.of(part).max(dim=1) for part in chosen.split(CHUNK_EDGES)]
        highest, words = map(torch.cat, zip(*best, strict=True))
        values, predicate = (highest + pair_scores[chosen]).cpu().numpy(), words.cpu().numpy()
    else:
        table = (scores.of(chosen) + pair_scores[chosen, None]).cpu()
        width, values = table.shape[1], table.numpy().ravel()
        listed = torch.zeros_like(table, dtype=torch.bool)
        listed.scatter_(1, table.topk(min(per_pair, width), sorted=False).indices, True)
        kept = listed.numpy().ravel()
        kept[_largest(values, np.searchsorted(edges, edge_offsets) * width, top or 1)] = True
        rows, predicate = np.divmod(np.flatnonzero(kept), width)
        edges, values = edges[rows], values[kept]

    graph = np.searchsorted(edge_offsets, edges, side="right") - 1
    first, order = offsets[graph], np.lexsort((-values, graph))
    relations = np.stack([subjects[edges] - first, predicate, objects[edges] - first], axis=1)
    return Ranking(
        offsets=ragged.to_offsets(np.bincount(graph, minlength=len(offsets) - 1)),
        relations=relations[order].astype(np.int32),
        scores=np.exp(values[order], dtype=float),
    )


def _best_edges(scores: Scores, pair_scores: Tensor, offsets: np.ndarray, top: int) -> np.ndarray:
    """Each graph's `top` edges, ascending. Most of the others need never be scored.

    The most promising edges set a bar, and only those whose ceiling reaches it can do better.
    """
    ceilings, graph = (scores.ceiling() + pair_scores).cpu().numpy(), ragged.owners(offsets)
    values, bars = np.full_like(ceilings, -np.inf), np.full(len(offsets) - 1, np.inf)

    def score(edges: np.ndarray) -> np.ndarray:
        some = torch.from_numpy(edges).to(pair_scores.device)
        values[edges] = (scores.best(some) + pair_scores[some]).cpu().numpy()
        return _largest(values, offsets, top)

    leaders = score(promising := _largest(ceilings, offsets, 3 * top))
    np.minimum.at(bars, graph[leaders], values[leaders])
    rivals = ceilings >= bars[graph]
    rivals[promising] = False
    return score(np.flatnonzero(rivals)) if rivals.any() else leaders


def _largest(values: np.ndarray, offsets: np.ndarray, count: int) -> np.ndarray:
    """The rows, ascending, of each group's `count` largest values. Earlier rows win ties."""
    kept = np.ones(len(values), dtype=bool)
    for group in np.flatnonzero(np.diff(offsets) > count):
        rows = slice(offsets[group], offsets[group + 1])
        bar = np.partition(values[rows], -count)[-count]
        kept[rows] = above = values[rows] > bar
        kept[rows][np.flatnonzero(values[rows] == bar)[: count - above.sum()]] = True
    return np.flatnonzero(kept)
