"""From boxes to ranked relations: the one path that evaluation and prediction share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ovsgt.core import ragged, words
from ovsgt.decoding.objects import Objects, detected_objects, given_objects
from ovsgt.decoding.scores import EdgeScores, PredicateScorer
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.ranking import Ranking, rank
from ovsgt.model.network import Network


@dataclass(frozen=True)
class Names:
    """The words that objects may bear: the network's own, then any others."""

    words: list[str]
    vectors: Tensor  # [·, T]

    @staticmethod
    def of(network: Network, others: Sequence[str], embeddings: Tensor) -> "Names":
        """`embeddings` [·, T] are those of the `others`, which the network does not know."""
        every = torch.cat([network.names, embeddings.to(network.device)])
        return Names([*network.card.names, *others], network.name_vectors(every))


class Decoder:
    """Chooses objects and ranks relations, by a scorer's network, predicates and params."""

    def __init__(self, scorer: PredicateScorer) -> None:
        self.scorer, self.network, self.params = scorer, scorer.network, scorer.params

    def given(self, nodes: Nodes, labels: np.ndarray) -> Objects:
        """Given boxes, with `labels` [N] that index some `Names`, or -1."""
        return given_objects(self.network, nodes, labels)

    def detected(self, nodes: Nodes, classes: np.ndarray, class_names: Sequence[str]) -> Objects:
        """A box source's boxes, with `classes` [N] that index its `class_names`, or -1."""
        ours = np.append(words.lookup(class_names, self.network.card.names), -1)
        return detected_objects(self.network, nodes, ours[classes], self.params)

    def relate(self, objects: Objects, names: Names, top: int | None, per_pair: int = 1) -> Ranking:
        """The relations that `rank` lists and that reach `params.min_score`."""
        scores = EdgeScores(self.scorer, objects.batch, names.vectors, objects.labels)
        ranking = rank(objects.batch, scores, objects.scores, top, per_pair)
        kept = ranking.scores >= self.params.min_score
        offsets = ragged.keep(ranking.offsets, kept)
        return Ranking(offsets, ranking.relations[kept], ranking.scores[kept])
