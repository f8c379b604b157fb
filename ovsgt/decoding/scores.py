"""From fused edges to a score for each predicate that the user offers."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from ovsgt.core import words
from ovsgt.decoding.counts import Counts
from ovsgt.decoding.new_words import NewWords
from ovsgt.decoding.params import DecodingParams
from ovsgt.graphs.batch import Batch
from ovsgt.model.network import Network

CHUNK_SCORES = 2**19
RARITY = 0.75  # At 1 the ranking would be the best for R + balance · mR if p were exact.


class PredicateScorer:
    """A network's log scores for one list of predicates, seen in training or not.

    A seen word's score never depends on what else is offered, so a short list forces nothing.
    """

    def __init__(
        self,
        network: Network,
        predicates: Sequence[str],
        embeddings: Tensor,
        params: DecodingParams,
        unused: Collection[str] = (),
    ) -> None:
        """`embeddings` [n, T] are those of the predicates that are new, in their order.

        Of those, the `unused` were on offer to train's annotators, and so are known to be rare.
        """
        self.network, self.params, self.predicates = network, params, list(predicates)
        self.seen = len(network.predicates)
        self.counts = Counts(network.triples, len(network.names), self.seen)
        indices = torch.from_numpy(words.lookup(predicates, network.card.predicates)).long()
        new = (indices < 0).nonzero()[:, 0]
        indices[new] = self.seen + torch.arange(len(new))
        self.indices, self.scored = indices.to(network.device), self.seen + len(new)
        weights = 1 + params.balance * (self.seen * self.counts.shares) ** -RARITY
        self.bonus = (weights / (weights @ self.counts.shares)).log()

        self.vectors, self.new_words = network.seen_vectors(), None
        vectors = network.predicate_vectors(embeddings.to(network.device))
        if params.new_words == "cosine":
            self.vectors = torch.cat([self.vectors, vectors])
        elif len(new):
            phrases = [predicates[p] for p in new.tolist()]
            self.new_words = NewWords(network, self.counts, self.bonus, phrases, vectors, unused)


class EdgeScores:
    """A batch's scores, computed on demand: [E, P] would not fit with a large vocabulary."""

    def __init__(
        self, scorer: PredicateScorer, batch: Batch, names: Tensor, labels: Tensor
    ) -> None:
        """`names` [V, T] starts with the network's own, and `labels` [N] are indices into it."""
        network = scorer.network
        used, labels_in_used = labels.unique(return_inverse=True)
        self.fused = network.fuse(batch, names[used], labels_in_used, scorer.params.tde)
        known = torch.where(labels < len(network.names), labels, -1)
        self.names = known[batch.subjects], known[batch.objects]
        self.scorer = scorer
        self.subjects, self.objects = labels_in_used[batch.subjects], labels_in_used[batch.objects]
        if scorer.new_words:
            self.as_subject, self.as_object = scorer.new_words.by_name(names[used])

    def _all(self, edges: Tensor) -> tuple[Tensor, Tensor]:
        """log p(predicate | related) with its bonus, seen words first; and log p(related)."""
        scorer, share = self.scorer, self.scorer.params.frequency_share
        log_p, related = scorer.network.classify([z[edges] for z in self.fused], scorer.vectors)
        own, new = log_p[:, : scorer.seen], log_p[:, scorer.seen :]
        seen = own
        if share:
            counted = scorer.counts.probabilities(*(names[edges] for names in self.names))
            seen = torch.lerp(own.exp(), counted, share).log()
        seen = seen + scorer.bonus
        if scorer.new_words:
            by_name = self.as_subject[self.subjects[edges]].add_(
                self.as_object[self.objects[edges]]
            )
            new = scorer.new_words(own, by_name)
            new = torch.maximum(new, scorer.new_words.as_paraphrase(seen))
        return torch.cat([seen, new.add_(scorer.params.novelty)], dim=1), related

    def of(self, edges: Tensor) -> Tensor:
        log_p, related = self._all(edges)
        return log_p.index_select(1, self.scorer.indices) + related

    def best(self) -> Tensor:
        scorer = self.scorer
        unoffered = scorer.bonus.new_full([scorer.scored], -torch.inf).index_fill(
            0, scorer.indices, 0
        )
        edges = torch.arange(len(self.objects), device=self.objects.device)
        chunks = map(self._all, edges.split(max(CHUNK_SCORES // scorer.scored, 32)))
        return torch.cat([p.add_(unoffered).amax(dim=1) + related[:, 0] for p, related in chunks])
