"""Probabilities for predicates that training never saw.

By its cosine alone a new word always loses to a trained one, because training shaped the space
around the trained words. So a new word is written as a blend of seen words, by ridge regression
among the text embeddings, and it fits a pair as far as that blend does. The coefficients below
are a Poisson regression's, rounded; `docs/method.md` says on which words.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ovsgt.model.network import Network

RIDGE, FREQUENCY_RIDGE = 0.1, 0.5
BIAS = -5.35
FIT = 4.0  # The most that the blend's fit can add or take.
OBJECT = 0.35  # For a word that is near the object's name: "eating" and "pizza".
DOUBT = 0.35  # For a pair that no seen word explains.
FREQUENCY, LENGTH = 0.45, 0.6  # Common words resemble common words, and are short.
BUDGET = 24  # All new words together weigh no more than this many ordinary ones.


def profile(log_p: Tensor) -> Tensor:
    """Seen words' log-probabilities [E, K], less their mean."""
    return log_p - log_p.mean(dim=1, keepdim=True)


class NewWords:
    def __init__(
        self, network: Network, phrases: Sequence[str], vectors: Tensor, objects: Tensor
    ) -> None:
        """For n `phrases` with unit `vectors` [n, T]; `objects` [V] counts train's objects."""
        seen = network.predicate_vectors(network.predicates)
        kernel, near = seen @ seen.T, seen @ vectors.T
        identity = torch.eye(len(seen), device=seen.device)

        # Each blend is standardised over train's related pairs, so all words start level.
        blend = torch.linalg.solve(kernel + RIDGE * identity, near)
        spread = (network.profile_covariance @ blend * blend).sum(dim=0).clamp(min=1e-8).sqrt()
        self.blend, self.mean = blend / (2 * spread), network.profile_mean

        names = network.name_vectors(network.names)
        scale = (names @ seen.T).std(dim=0, correction=0).mean().clamp(min=1e-3)
        self.affinity = OBJECT * vectors.T / scale
        self.usual_object = objects @ names / objects.sum()

        frequency = network.frequencies.log()
        on_text = torch.linalg.solve(
            kernel + FREQUENCY_RIDGE * identity, frequency - frequency.mean()
        )
        lengths = torch.tensor([len(phrase) / 8 for phrase in phrases], device=seen.device)
        prior = FREQUENCY * on_text @ near - LENGTH * lengths.log()
        self.prior = BIAS + prior - (prior.exp().sum() / BUDGET).clamp(min=1).log()

    def by_name(self, names: Tensor) -> Tensor:
        """The part of the score [N, n] that depends on the word and the object's name [N, T]."""
        return torch.addmm(self.prior, names - self.usual_object, self.affinity)

    def __call__(self, log_p: Tensor, by_name: Tensor) -> Tensor:
        """log p(word | related) [E, n], from the seen words' [E, K] and the objects' `by_name`."""
        fit = ((profile(log_p) - self.mean) @ self.blend).tanh_()
        return (
            by_name.add_(fit, alpha=FIT).sub_(DOUBT * log_p.amax(dim=1, keepdim=True)).clamp_(max=0)
        )
