"""The one principle for words: a word gets the credit of the trained words that mean the same.

Trained or new, name or predicate, it answers two questions. "Which of these words would an
annotator write?" is `Heirs`. "Is it true?" is `Judge`.
"""

from dataclasses import field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.core.params import Positive, params

COSINE_UNIT = 10  # Cosines between a phrase and a name or a region are of the order of 0.1.
ITSELF = 1 - 1e-4  # Only a word's own cosine is higher.
SYNONYM = 0.85  # The cosine at which two words half mean the same,
KIN = 0.45  # that at which they are half of one kind,
SOFTNESS = 0.04  # and how slowly either changes.
RARE = 1e-4  # A share of the relations.
TINY = 1e-7


class Evidence(NamedTuple):
    """What is known of n boxes or pairs, for K trained words and P asked ones."""

    trained: Tensor  # [n, K] p(word | gate)
    gate: Tensor  # [n, 1] the log chance that a box is an object, or a pair related, at all
    blend: Tensor  # [n, P] for a new predicate, how well the pair suits its `blend`; else 0
    name: Tensor  # [n, P] a predicate's cosine with the object's name: "eating" and "pizza"
    photo: Tensor  # [n, P] a word's cosine with the box's region, or with the pair's two
    kin: Tensor  # [n, P] for a name, the probability of kindred ones: "man" for "worker"
    usage: Tensor  # [n, P] for a predicate, the probability of those with its `usage`
    rival: Tensor  # [n, 1] the `gate`, less the best that the subject's namesakes have there
    named: Tensor  # [n, 1] the cosine of the pair's two regions with the object's name

    @staticmethod
    def of(trained: Tensor, gate: Tensor, **known: Tensor) -> Evidence:
        """A part that is not `known` is [n, 1], and says nothing."""
        none = dict.fromkeys(Evidence._fields[2:], torch.zeros_like(gate))
        return Evidence(trained, gate, **none | {"usage": torch.ones_like(gate)} | known)


class Weights(NamedTuple):
    """Of each piece of evidence, in the logit of a chance. By default, that is the credit."""

    credit: Any = 1.0  # For the logit that an annotator writes the word or a synonym.
    gate: Any = 0.0
    blend: Any = 0.0
    name: Any = 0.0
    photo: Any = 0.0
    bias: Any = 0.0
    usage: Any = 0.0
    rival: Any = 0.0
    named: Any = 0.0  # How much of `photo` is put down to the object alone, and taken out.


@params
class Fitted:
    """What calibration found for a model's names, or for its predicates. The defaults start it."""

    known: Weights = Weights()  # For a word that is trained, or has a trained synonym,
    new: Weights = Weights(bias=-3.0)  # and for one that is far from all.
    offsets: dict[str, float] = field(
        default_factory=dict, hash=False
    )  # Added to some words' logits.
    typical: float = 2  # The `photo` of a clear true case: the upper quartile, for a typical word.
    written: float = 1  # The share of what is true that an annotator writes down.
    boxed: Positive = 1  # The share of things that have a box, as far as the scores show.


def likeness(cosines: Tensor, midpoint: float = SYNONYM) -> Tensor:
    """The log of how far each of K trained words stands for each of P asked ones [K, P]."""
    whole = F.logsigmoid((cosines.new_ones(()) - midpoint) / SOFTNESS)
    return F.logsigmoid((cosines - midpoint) / SOFTNESS) - whole


def without_rare(cosines: Tensor, shares: Tensor) -> Tensor:
    """The `cosines` [K, P], with -1 where a rare word would speak for an asked one that is rare.

    That annotators seldom write "operating" does not make it false. So it is judged as a new
    word is, by the commoner ones. `shares` [K] says how common the trained words are.
    """
    hidden = (shares[:, None] < RARE) & (shares @ likeness(cosines).exp() < RARE)
    return cosines.masked_fill(hidden & (cosines * ~hidden > 0).any(dim=0), -1)


def blend(known: Tensor, frequencies: Tensor, cosines: Tensor) -> Tensor:
    """The weights [K, n] by which √p of the trained words tells of words that have no synonym.

    Ridge regression rebuilds each word from the `known` vectors [K, T], by its `cosines` [K, n]
    with them. It leans less on a rare word, of which the network's opinion is noisy, but weighs
    that opinion against the word's share.
    """
    weights = torch.linalg.solve(known @ known.T + (0.05 + 3 / frequencies).diag(), cosines)
    weights = F.normalize(weights + (1 - weights.sum(dim=0)) / len(known), dim=0)  # Uncentred.
    return weights * (frequencies / frequencies.sum() + 0.5 / len(known)).rsqrt()[:, None]


def synonyms(likeness: Tensor) -> Tensor:
    """The log `likeness` [K, P] as weights, of which each asked word's nearest has 1."""
    return (likeness - likeness.amax(dim=0)).clamp(min=-30).exp()


def usage(objects: Tensor, cosines: Tensor) -> Tensor:
    """How far each trained predicate takes the objects that an asked one's synonyms take [K, P].

    Where one annotator writes "carrying", another writes "holding". `objects` [K, V] counts each
    predicate with each name. A predicate with a cosine [K, P] of -1 takes no part.
    """
    theirs, ours = objects, synonyms(likeness(cosines)).T @ objects
    return (F.normalize(theirs.sqrt()) @ F.normalize(ours.sqrt()).T).square() * (cosines > -1)


class Heirs:
    """A trained word that is not on offer leaves its probability to the nearest one that is."""

    def __init__(self, cosines: Tensor) -> None:
        nearest, self.heirs = cosines.max(dim=1)
        self.shares = likeness(nearest).exp()
        self.offered = cosines.shape[1]

    def __call__(self, p: Tensor) -> Tensor:
        """Probabilities of the trained words [·, K] → those of the offered ones [·, P]."""
        return p.new_zeros(len(p), self.offered).index_add_(1, self.heirs, p * self.shares)


class Judge:
    """The chance that each of P words is true: a logistic regression on the `Weights`' evidence.

    A word's weights lie between the `known` and the `new` ones, by its likeness to the nearest
    trained word. One with a synonym needs no blend, and one without has no usage.
    """

    def __init__(
        self, likeness: Tensor, known: Tensor, new: Tensor, offsets: Tensor, typical: float
    ) -> None:
        """From the log `likeness` [K, P], and the trained words' `offsets` [K]."""
        self.synonyms, self.typical = synonyms(likeness), typical
        familiar = likeness.amax(dim=0).exp()
        weights = Weights(*torch.lerp(new[:, None], known[:, None], familiar))
        self.weights = weights._replace(
            blend=Weights(*new).blend * (1 - familiar), usage=Weights(*known).usage * familiar
        )
        offset = familiar * (offsets @ self.synonyms) / self.synonyms.sum(dim=0)
        self.bias = weights.bias + offset

    @staticmethod
    def of(cosines: Tensor, words: list[str], fitted: Fitted) -> Judge:
        offsets = [fitted.offsets.get(word, 0) for word in words]
        known, new, moves = map(cosines.new_tensor, (fitted.known, fitted.new, offsets))
        return Judge(likeness(cosines), known, new, moves, fitted.typical)

    def __call__(self, evidence: Evidence, total: Tensor | float = 1) -> Tensor:
        """The logits [n, P], if the trained words' probabilities add up to `total`.

        Annotators seldom write "worker", so a name also gets the credit of its kin where the photo
        is as like it as a clear true case is. A low cosine says nothing, and counts as none.
        """
        weights, gate = self.weights, evidence.gate
        shown = ((evidence.photo - self.typical) * 2 / SOFTNESS).sigmoid()
        credit = (evidence.trained @ self.synonyms / total).maximum(evidence.kin * shown)
        logits = weights.credit * (credit * gate.exp()).clamp(TINY, 1 - 1e-3).logit() + self.bias
        logits = logits + weights.gate * gate + weights.blend * evidence.blend
        logits = logits + weights.usage * evidence.usage.clamp(min=TINY).log()
        logits = logits + weights.rival * evidence.rival
        # Any pizza looks like "eating". What the photo shows beyond that tells whether it is eaten.
        photo = evidence.photo - weights.named * evidence.named * evidence.name
        for weight, cosines in (weights.name, evidence.name), (weights.photo, photo):
            logits = logits + weight * F.softplus(COSINE_UNIT * cosines - 1)
        return logits
