"""Probabilities for predicates that training never saw.

By its cosine alone a new word always loses to a trained one, because training shaped the space
around the trained words. So its embedding is split in two, by ridge regression: a blend of seen
words, which the network can judge, and a remainder, which only the objects' names can.
`docs/method.md` says on which words the coefficients were fitted.
"""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.decoding.counts import Counts
from ovsgt.model.network import Network

BIAS = -5.2
FIT = 3.0  # For a pair that suits the blend.
OBJECT, SUBJECT = 1.4, 0.6  # For a word that is near a name: "eating" and "pizza".
NAMES_AT_MOST = 5.0  # Else a noun among the predicates would take every pair that it names.
DOUBT = 0.9  # For a pair that no seen word explains.
FREQUENCY = 0.25  # For a word that is likely to be common.
BUDGET = 24  # Up to this many new words count in full.
TOLL = 0.055  # The most of train's relations that all new words together may take from seen ones.
UNUSED = 3.0  # Off a word that train's annotators could have used, and never did.
TYPICAL_PAIRS = 2000
CHUNK = 2**22  # Scores of typical pairs that are held at once.


def _ridge(known: Tensor, products: Tensor, penalty: Tensor) -> Tensor:
    """The weights [K, n] of known vectors [K, ·] that best make up others, from their products."""
    return torch.linalg.solve(known @ known.T + penalty.diag(), products)


def _log_frequency(
    network: Network, phrases: Sequence[str], seen: Tensor, similarity: Tensor
) -> Tensor:
    """A guess [n], against the seen words' mean. Common words are short, and like each other."""
    known = network.frequencies.log()
    lengths = known.new_tensor([len(word) for word in (*network.card.predicates, *phrases)]).log()
    own, new = (0.7 * (lengths - lengths[: len(seen)].mean())).tensor_split([len(seen)])
    traits, products = torch.cat([seen, own[:, None]], dim=1), similarity + own.outer(new)
    return (known - known.mean()) @ _ridge(traits, products, torch.full_like(known, 0.5))


def _crowding(nearness: Tensor) -> Tensor:
    """What a long list costs each word [n]: least to those nearest to a seen predicate."""
    ranks = nearness.argsort(descending=True, stable=True).argsort() + 1
    excess = (ranks / BUDGET).clamp(min=1).log()
    return 2 * excess + excess.max() / 2


def _excess(challenge: Tensor, counted: Tensor, bonus: Tensor) -> Tensor:
    """How far the new words' best scores [E] must fall to stay within `TOLL`.

    A pair that they take costs the chance that its best seen word was right, by `counted` [E, K].
    """
    best, word = (counted.log() + bonus).max(dim=1)
    margins, order = (challenge - best).sort(descending=True)
    tolls = counted.gather(1, word[:, None])[order, 0].cumsum(dim=0) / len(margins)
    return torch.where(tolls > TOLL, margins, 0).amax().clamp(min=0)


class NewWords:
    def __init__(
        self,
        network: Network,
        counts: Counts,
        bonus: Tensor,
        phrases: Sequence[str],
        vectors: Tensor,
        unused: Collection[str] = (),
    ) -> None:
        """For n `phrases` with unit `vectors` [n, T], beside seen words with a log `bonus` [K]."""
        self.ceiling = bonus.median()  # A sure new word scores as a sure ordinary one does.
        seen = network.predicate_vectors(network.predicates)
        # What the network says of a rare word is noisy, so a blend leans on it less.
        similarity = seen @ vectors.T
        blend = _ridge(seen, similarity, 0.05 + 3 / network.frequencies)
        self.blend = blend + (1 - blend.sum(dim=0)) / len(seen)  # Undoes the centring.

        # Every term is measured against train's typical pairs, so that all words start level.
        subjects, objects = _typical_pairs(network.triples)
        per_root = blend / (counts.shares + 0.5 / len(seen)).sqrt()[:, None]
        counted = counts.probabilities(subjects, objects)
        roots = counted.sqrt()
        variance = (roots.T.cov(correction=0).view(len(seen), -1) @ per_root * per_root).sum(dim=0)
        self.to_fit = per_root / variance.clamp(min=0.05**2).sqrt()
        self.usual_fit = roots.mean(dim=0) @ self.to_fit

        names = network.name_vectors(network.names)
        spread = (names @ seen.T).std(dim=0, correction=0).mean().clamp(min=1e-3)
        self.scale, self.vectors, self.seen, self.weights = (
            NAMES_AT_MOST * spread,
            vectors,
            seen,
            blend,
        )
        self.usual_names = names[subjects].mean(dim=0), names[objects].mean(dim=0)

        frequency = _log_frequency(network, phrases, seen, similarity)
        self.prior = BIAS + FREQUENCY * frequency - _crowding(similarity.amax(dim=0))
        self.prior -= UNUSED * vectors.new_tensor([phrase in unused for phrase in phrases])

        as_subject, as_object = self.by_name(names)
        parts = (x.split(CHUNK // len(phrases) + 1) for x in (counted.log(), subjects, objects))
        challenges = [
            self._logits(log_p, as_subject[s] + as_object[o]).amax(dim=1)
            for log_p, s, o in zip(*parts, strict=True)
        ]
        self.prior -= _excess(torch.cat(challenges), counted, bonus)

    def by_name(self, names: Tensor) -> tuple[Tensor, Tensor]:
        """What names [V, T] say of each word [V, n], as the subject and as the object."""
        subject, object_ = ((names - usual) / self.scale for usual in self.usual_names)
        remainder = (object_ @ self.vectors.T).addmm_(object_ @ self.seen.T, self.weights, alpha=-1)
        return SUBJECT * subject @ self.vectors.T, remainder.mul_(OBJECT)

    def _logits(self, log_p: Tensor, by_name: Tensor) -> Tensor:
        fit = torch.addmm(-self.usual_fit, (log_p / 2).exp(), self.to_fit)
        logits = by_name.tanh_().mul_(NAMES_AT_MOST).add_(self.prior)
        logits.add_(F.softplus(fit, beta=2).add_(1e-6).log_(), alpha=FIT)
        return logits.sub_(DOUBT * log_p.amax(dim=1, keepdim=True))

    def __call__(self, log_p: Tensor, by_name: Tensor) -> Tensor:
        """log p(word | related) [E, n], from the seen words' [E, K] and both names' `by_name`."""
        return F.logsigmoid(self._logits(log_p, by_name).sub_(self.ceiling)).add_(self.ceiling)

    def as_paraphrase(self, log_scores: Tensor) -> Tensor:
        """The blend's own log score [E, n], from the seen words' [E, K]: a new word's floor.

        So "dressed in" does nearly as well as "wearing" would, whether or not that is offered.
        """
        return ((log_scores / 2).exp() @ self.blend).clamp_(1e-9, 1).log_().mul_(2)


def _typical_pairs(triples: Tensor) -> tuple[Tensor, Tensor]:
    """The subjects' and objects' names of an even sample of train's relations."""
    subjects, _, objects, counts = triples.long().T.contiguous()
    marks = torch.arange(TYPICAL_PAIRS, device=counts.device) * counts.sum() // TYPICAL_PAIRS
    rows = torch.searchsorted(counts.cumsum(dim=0), marks, right=True)
    return subjects[rows], objects[rows]
