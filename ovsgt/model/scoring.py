"""From fused edges to a score for each predicate that the user offers."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt import words
from ovsgt.model.batch import Batch
from ovsgt.model.network import Network
from ovsgt.params import Weight, params

CHUNK_SCORES = 2**20


@params
class ScoringParams:
    balance: Weight
    tde: bool


class PredicateScorer:
    """A network's log scores for one list of predicates, seen in training or not."""

    def __init__(
        self, network: Network, predicates: Sequence[str], embeddings: Tensor, params: ScoringParams
    ) -> None:
        self.network, self.params, self.size = network, params, len(predicates)
        seen = len(network.card.predicates)
        places = torch.from_numpy(words.lookup(predicates, network.card.predicates)).long()
        new = places < 0
        places[new] = seen + torch.arange(int(new.sum()))
        self.places = places.to(network.device)
        new_vectors = network.predicate_vectors(embeddings[new].to(network.device))
        self.vectors = torch.cat([network.seen_vectors(), new_vectors])
        # The ranking with the best expected R + balance · mR.
        self.bonus = (params.balance * network.frequencies.mean() / network.frequencies).log1p()

    def __call__(self, batch: Batch, names: Tensor, labels: Tensor) -> "EdgeScores":
        """Score a batch whose boxes have `labels` [N] among the `names` [V, T]."""
        inputs = self.network.inputs(batch, names, labels)
        worlds = [inputs]
        if self.params.tde:
            means = self.network.mean_inputs(inputs)
            worlds += [means._replace(names=inputs.names), means]
        fused = [self.network.transformer(x, batch.subjects, batch.objects) for x in worlds]
        return EdgeScores(self, torch.stack(fused), labels[batch.objects])

    def log_scores(self, fused: Tensor, objects: Tensor) -> Tensor:
        card, transformer = self.network.card, self.network.transformer
        cosines = total_direct_effect([transformer.cosines(z, self.vectors) for z in fused])
        seen = len(card.predicates)
        cosines[:, :seen] += self.network.prior()
        if card.has_relatedness:
            logits = cosines / card.temperature
            related = total_direct_effect([transformer.relatedness(z) for z in fused])
            scores = logits - logits[:, :seen].logsumexp(1, True) + F.logsigmoid(related)[:, None]
        else:
            scores = F.logsigmoid(cosines / card.focal_temperature)
        scores[:, :seen] += self.bonus
        return scores.index_select(1, self.places)


def total_direct_effect(y: Sequence[Tensor]) -> Tensor:
    """Y(X, Z) - Y(X*, Z) + Y(X*, Z*) (§3.6), or Y(X, Z) if that is all there is."""
    return y[0] if len(y) == 1 else y[0] - y[1] + y[2]


@dataclass(frozen=True)
class EdgeScores:
    """A batch's scores, computed on demand: [E, P] would not fit with a large vocabulary."""

    scorer: PredicateScorer
    fused: Tensor  # [1, E, D], or [3, E, D] under TDE
    objects: Tensor  # [E]

    def of(self, edges: Tensor) -> Tensor:
        return self.scorer.log_scores(self.fused.index_select(1, edges), self.objects[edges])

    def best(self) -> Tensor:
        edges = torch.arange(len(self.objects), device=self.objects.device)
        chunks = edges.split(max(CHUNK_SCORES // self.scorer.size, 256))
        return torch.cat([self.of(chunk).amax(dim=1) for chunk in chunks])
