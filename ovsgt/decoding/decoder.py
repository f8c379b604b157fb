"""From boxes to ranked relations: the one path that evaluation and prediction share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from ovsgt.core import grammar, ragged, words
from ovsgt.decoding.credit import SYNONYM
from ovsgt.decoding.layout import spatial_chances
from ovsgt.decoding.names import Names
from ovsgt.decoding.objects import Objects, detected_objects, given_objects
from ovsgt.decoding.repeats import is_first
from ovsgt.decoding.scores import EdgeScores, PredicateScorer
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.ranking import Ranking, rank


class Decoder:
    """Chooses objects and ranks relations, by a scorer's network, predicates and params."""

    def __init__(self, scorer: PredicateScorer) -> None:
        self.scorer, self.network, self.params = scorer, scorer.network, scorer.params

    @cached_property
    def _trained(self) -> PredicateScorer:
        """It scores the trained predicates, so that no name depends on those that are offered."""
        network = self.network
        return PredicateScorer(
            network, network.card.predicates, network.predicates[:0], self.params
        )

    @cached_property
    def exclusive(self) -> np.ndarray:
        """Whether each offered predicate's object has one subject [P], as its synonym's has."""
        trained = np.isin(self.network.card.predicates, self.params.exclusive)
        nearest, words = (x.cpu().numpy() for x in self.scorer.cosines.max(dim=0))
        return trained[words] & (nearest > SYNONYM) & ~self.scorer.reversed.cpu().numpy()

    @cached_property
    def _places(self) -> list[bool]:
        return list(map(grammar.is_place, self.scorer.predicates))

    def given(self, nodes: Nodes, labels: np.ndarray, names: Names) -> Objects:
        """Given boxes, with `labels` [N] that index the `names`, or -1."""
        scorer = self._trained if self.params.related_names else None
        return given_objects(nodes, labels, names, self.params.truth, scorer)

    def detected(
        self, nodes: Nodes, classes: np.ndarray, class_names: Sequence[str], names: Names
    ) -> Objects:
        """A box source's boxes, with `classes` [N] that index its `class_names`, or -1."""
        ours = np.append(words.lookup(class_names, names.words), np.int64(-1))
        return detected_objects(nodes, ours[classes], names, self.params)

    def table(self, objects: Objects, names: Names) -> np.ndarray:
        """The chances [N, N, P] of every pair of one image's objects, however far apart."""
        nodes, count = objects.nodes, len(objects.labels)
        complete = replace(self.network.card.graph, k=None)
        batch = nodes.take(np.arange(count), nodes.offsets, nodes.boxes, complete).batch()
        batch = batch.to(self.network.device)
        scores = EdgeScores(self.scorer, batch, names.vectors, objects.labels)
        table = objects.scores.new_zeros(count, count, len(self.scorer.predicates))
        for edges in scores.chunks():
            table[batch.subjects[edges], batch.objects[edges]] = scores.of(edges).exp()
        boxes = torch.from_numpy(nodes.boxes)
        return spatial_chances(table.cpu(), boxes, self.scorer.predicates).numpy()

    def scores(self, objects: Objects, names: Names) -> EdgeScores:
        return EdgeScores(self.scorer, objects.batch, names.vectors, objects.labels)

    def relate(
        self, objects: Objects, scores: EdgeScores, top: int | None, per_pair: int = 1
    ) -> Ranking:
        """The relations that `rank` lists and that reach `params.min_score`.

        Chances are for people, who are spared the repeats among detected objects.
        """
        ranking = rank(objects.batch, scores, objects.scores, top, per_pair)
        kept = ranking.scores >= self.params.min_score
        if self.params.truth and objects.written is not None:
            labels = objects.labels.cpu().numpy()
            kept &= is_first(ranking, labels, objects.nodes.offsets, self.exclusive, self._places)
        offsets = ragged.keep(ranking.offsets, kept)
        return Ranking(offsets, ranking.relations[kept], ranking.scores[kept])
