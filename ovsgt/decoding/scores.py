"""From fused edges to a score for each predicate that the user offers."""

from collections.abc import Collection, Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.core import words
from ovsgt.core.params import Share, Weight, params
from ovsgt.decoding.counts import Counts
from ovsgt.decoding.new_words import NewWords
from ovsgt.graphs.batch import Batch
from ovsgt.model.network import Network

CHUNK_SCORES = 2**19
RARITY = 0.75  # At 1 the ranking would be the best for R + balance · mR if p were exact.


@params
class ScoringParams:
    """The defaults are prediction's: scores that are probabilities."""

    balance: Weight = 0
    frequency_share: Share = 0.3
    new_words: Literal["regression", "cosine"] = "regression"
    novelty: float = 0
    tde: bool = False


def total_direct_effect(y: Sequence[Tensor]) -> Tensor:
    """Y(X, Z) - Y(X*, Z) + Y(X*, Z*) (§3.6), or Y(X, Z) if that is all there is."""
    return y[0] if len(y) == 1 else y[0] - y[1] + y[2]


def factorise(network: Network, fused: Sequence[Tensor], vectors: Tensor) -> tuple[Tensor, Tensor]:
    """log p(predicate | related) [E, P] and log p(related) [E, 1], for the seen words and more.

    The first K `vectors` are the seen words', and their probabilities sum to 1.
    """
    card, transformer, seen = network.card, network.transformer, len(network.predicates)
    similarities = total_direct_effect([transformer.cosines(z, vectors) for z in fused])
    similarities[:, :seen] += network.prior()
    if card.has_relatedness:
        logits = similarities / card.temperature
        related = total_direct_effect([transformer.relatedness(z) for z in fused])
        return logits - logits[:, :seen].logsumexp(1, keepdim=True), F.logsigmoid(related)[:, None]
    log_p = F.logsigmoid(similarities / card.focal_temperature)  # The p_ij of Eq. 12.
    total = log_p[:, :seen].logsumexp(1, keepdim=True)
    return log_p - total, total


class PredicateScorer:
    """A network's log scores for one list of predicates, seen in training or not.

    A seen word's score never depends on what else is offered, so a short list forces nothing.
    """

    def __init__(
        self,
        network: Network,
        predicates: Sequence[str],
        embeddings: Tensor,
        params: ScoringParams,
        unused: Collection[str] = (),
    ) -> None:
        """`embeddings` [P, T] is read only for the words that are new.

        Of those, the `unused` were on offer to train's annotators, and so are known to be rare.
        """
        self.network, self.params, self.size = network, params, len(predicates)
        self.seen = len(network.predicates)
        self.counts = Counts(network.triples, len(network.names), self.seen)
        indices = torch.from_numpy(words.lookup(predicates, network.card.predicates)).long()
        new = (indices < 0).nonzero()[:, 0]
        indices[new] = self.seen + torch.arange(len(new))
        self.indices, self.scored = indices.to(network.device), self.seen + len(new)
        weights = 1 + params.balance * (self.seen * self.counts.shares) ** -RARITY
        self.bonus = (weights / (weights @ self.counts.shares)).log()

        self.vectors, self.new_words = network.seen_vectors(), None
        vectors = network.predicate_vectors(
            embeddings[new.to(embeddings.device)].to(network.device)
        )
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
        inputs = network.inputs(batch, names[used], labels_in_used)
        worlds = [inputs]
        if scorer.params.tde:
            means = network.mean_inputs(inputs)
            worlds += [means._replace(names=inputs.names), means]
        self.fused = [network.transformer(x, batch.subjects, batch.objects) for x in worlds]
        known = torch.where(labels < len(network.names), labels, -1)
        self.names = known[batch.subjects], known[batch.objects]
        self.scorer = scorer
        self.subjects, self.objects = labels_in_used[batch.subjects], labels_in_used[batch.objects]
        if scorer.new_words:
            self.as_subject, self.as_object = scorer.new_words.by_name(names[used])

    def _all(self, edges: Tensor) -> tuple[Tensor, Tensor]:
        """log p(predicate | related) with its bonus, seen words first; and log p(related)."""
        scorer, share = self.scorer, self.scorer.params.frequency_share
        log_p, related = factorise(scorer.network, [z[edges] for z in self.fused], scorer.vectors)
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
