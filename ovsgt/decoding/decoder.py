"""From boxes to ranked relations: the one path that evaluation and prediction share."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ovsgt.core import ragged, words
from ovsgt.decoding.objects import Names, Objects, detected_objects, given_objects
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

    def given(self, nodes: Nodes, labels: np.ndarray, names: Names) -> Objects:
        """Given boxes, with `labels` [N] that index the `names`, or -1."""
        scorer = self._trained if self.params.related_names else None
        return given_objects(self.network, nodes, labels, names, scorer)

    def detected(
        self, nodes: Nodes, classes: np.ndarray, class_names: Sequence[str], names: Names
    ) -> Objects:
        """A box source's boxes, with `classes` [N] that index its `class_names`, or -1."""
        ours = np.append(words.lookup(class_names, names.words), np.int64(-1))
        return detected_objects(self.network, nodes, ours[classes], names, self.params)

    def relate(self, objects: Objects, names: Names, top: int | None, per_pair: int = 1) -> Ranking:
        """The relations that `rank` lists and that reach `params.min_score`."""
        scores = EdgeScores(self.scorer, objects.batch, names.vectors, objects.labels)
        ranking = rank(objects.batch, scores, objects.scores, top, per_pair)
        kept = ranking.scores >= self.params.min_score
        offsets = ragged.keep(ranking.offsets, kept)
        return Ranking(offsets, ranking.relations[kept], ranking.scores[kept])
