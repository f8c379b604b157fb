"""The losses of §3.7. Each returns a sum and the count to divide it by, which all ranks pool."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from pydantic import model_validator
from torch import Tensor
from torch.nn import functional as F

from ovsgt.core.params import Positive, Share, Weight, params


@params
class LossParams:
    contrastive: Weight
    semantic: Weight
    triplet: Weight
    focal: Weight
    relatedness: Weight
    temperature: Positive
    margin: Weight
    focal_temperature: Positive
    focal_gamma: Weight
    focal_alpha: Share
    predicate_weighting: bool
    max_weight: Positive
    held_out_negatives: bool

    @model_validator(mode="after")
    def _something_to_learn(self) -> Self:
        if not any(getattr(self, name) for name in TERMS if name != "relatedness"):
            raise ValueError("every weight of Eq. 8 is 0, so no predicate is learnt; raise one")
        return self


@dataclass(frozen=True)
class Outcome:
    """What the terms see of a batch with L labelled edges, U unrelated ones and K predicates."""

    cosines: Tensor  # [L + U, K] s_ij, labelled first; only those if `loss.relatedness` is on
    targets: Tensor  # [L, K] y_ij, 0 or 1; an edge may have several true predicates
    relatedness: Tensor  # [L + U] logits, labelled first
    predicates: Tensor  # [K, T] unit vectors
    frequencies: Tensor  # [K] f_j

    @property
    def labelled(self) -> Tensor:
        return self.cosines[: len(self.targets)]


Term = tuple[Tensor, Tensor]
TermFunction = Callable[[Outcome, LossParams], Term]
TERMS: dict[str, TermFunction] = {}


def term(function: TermFunction) -> TermFunction:
    """List a term of Eq. 8. Its weight is the param of its name."""
    TERMS[function.__name__] = function
    return function


@term
def contrastive(outcome: Outcome, params: LossParams) -> Term:
    """-log softmax(s_i / τ)[y_i], for each true predicate of an edge (Eq. 9)."""
    log_p = (outcome.labelled / params.temperature).log_softmax(dim=1)
    return -(log_p * outcome.targets).sum(), outcome.targets.sum()


@term
def semantic(outcome: Outcome, params: LossParams) -> Term:
    """‖DS - D‖² (Eq. 10), as a mean over its entries: the sum would swamp the other terms."""
    d = (outcome.labelled / params.temperature).softmax(dim=1)
    s = outcome.predicates @ outcome.predicates.T
    return (d @ s - d).square().sum(), d.new_full((), d.numel())


@term
def triplet(outcome: Outcome, params: LossParams) -> Term:
    """max(0, m - s_iy + s_ih), h being the best predicate that is not true of the edge (Eq. 11)."""
    hardest = outcome.labelled.masked_fill(outcome.targets > 0, -1e4).amax(dim=1, keepdim=True)
    hinge = (params.margin - outcome.labelled + hardest).relu()
    return (hinge * outcome.targets).sum(), outcome.targets.sum()


def predicate_weights(frequencies: Tensor, max_weight: float) -> Tensor:
    """w_j = min(f_max / (f_j + 1), w_max) (Eq. 13)."""
    return (frequencies.max() / (frequencies + 1)).clamp(max=max_weight)


@term
def focal(outcome: Outcome, params: LossParams) -> Term:
    """w_j α_ij (1 - p_ij)^γ BCE over the positives' count (Eq. 12), p being of the true outcome."""
    y = F.pad(outcome.targets, (0, 0, 0, len(outcome.cosines) - len(outcome.targets)))
    log_p = F.logsigmoid(outcome.cosines * (2 * y - 1) / params.focal_temperature)
    alpha = 1 - params.focal_alpha + y * (2 * params.focal_alpha - 1)
    focus = (1 - log_p.exp()).clamp(min=1e-12) ** params.focal_gamma
    by_predicate = -(alpha * focus * log_p).sum(dim=0)
    if params.predicate_weighting:
        by_predicate = by_predicate * predicate_weights(outcome.frequencies, params.max_weight)
    return by_predicate.sum(), outcome.targets.sum()


@term
def relatedness(outcome: Outcome, params: LossParams) -> Term:
    """The cross-entropy of "related at all?", over the labelled edges' count. Not in the paper."""
    logits, related = outcome.relatedness, len(outcome.targets)
    total = F.softplus(logits).sum() - logits[:related].sum()
    return total, logits.new_full((), related)
