"""Names for boxes: appearance times context, by Bayes' rule. It never reads a given name."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovsgt.graphs.batch import Batch
from ovsgt.model.card import Card
from ovsgt.model.context import Context
from ovsgt.model.reader import CUES, Reader, cues
from ovsgt.runtime.device import autocast

COSINE_UNIT = 20  # The logit that a weight of 1 gives a cosine of 1.


class Evidence(NamedTuple):
    """What the photo says of N boxes."""

    likelihood: Tensor  # [N, V] log p(box | name), up to a term for each box
    objectness: Tensor  # [N] the logit that a detected box covers an annotated one
    regions: Tensor  # [N, T] unit vectors in the text's space; 0 if no encoder lies in it


class Calibration(NamedTuple):
    """Fitted on validation, since a namer is surer of its training photos than it should be."""

    appearance: Tensor  # The weight of the likelihood,
    context: Tensor  # of the context,
    text: Tensor  # and of a region's cosine with a new name.
    slope: Tensor  # Of objectness,
    shift: Tensor  # and its intercept.


class Appearance(nn.Module):
    """With a `card.namer_width` of 0, it is linear in the features."""

    def __init__(self, card: Card, visual_width: int) -> None:
        super().__init__()
        width = card.namer_width or visual_width
        self.mean = nn.Buffer(torch.zeros(visual_width))
        self.spread = nn.Buffer(torch.ones(visual_width))
        self.reader = Reader(visual_width, width) if card.namer_width else None
        self.names, self.objectness = nn.Linear(width, len(card.names)), nn.Linear(width + CUES, 1)
        self.text, self.text_columns = nn.Parameter(torch.zeros(1)), card.text_columns

    def forward(
        self, batch: Batch, visual: Tensor, names: Tensor, kept: Tensor | float = 1
    ) -> Evidence:
        """From every box's features [N, ·], of which training has `kept` [N, ·] only some."""
        centred = visual - self.mean
        regions = centred.new_zeros(visual.shape[0], names.shape[1])
        if self.text_columns is not None:
            regions = F.normalize(centred[:, self.text_columns :][:, : names.shape[1]])
        x = centred.mul_(kept / self.spread)
        x = self.reader(batch, x) if self.reader else x
        likelihood = self.names(x).float() + COSINE_UNIT * self.text * (regions @ names.T)
        with autocast("fp32", x.device):
            objectness = self.objectness(torch.cat([x.float(), cues(batch)], dim=1))[:, 0]
        return Evidence(likelihood, objectness, regions)


class Namer(nn.Module):
    def __init__(self, card: Card, visual_width: int) -> None:
        super().__init__()
        self.rounds = card.context_rounds
        self.appearance = Appearance(card, visual_width)
        self.prior = nn.Buffer(torch.zeros(len(card.names)))  # log p(name), before any context
        self.context = Context(len(card.names), card.text_width)
        self.calibration = nn.Buffer(torch.tensor([1, 0.5, 1, 1, 0]))

    def forward(
        self, batch: Batch, visual: Tensor, names: Tensor, detected: bool, kept: Tensor | float = 1
    ) -> Tensor:
        """p(the box is an object of that name) [N, V + U], from every box's features [N, ·].

        `names` [V + U, T] embeds the trained names and then any new ones. A new name takes its
        share from the trained ones, and that share is judged in the text's space alone.
        """
        fitted, trained = Calibration(*self.calibration), len(self.prior)
        evidence = self.appearance(batch, visual, names[:trained], kept)
        real = (
            self.real(evidence, fitted).sigmoid() if detected else torch.ones_like(batch.confidence)
        )
        beliefs = self.logits(batch, evidence, real, names[:trained], fitted).softmax(dim=1)
        if len(names) > trained:
            new = self.text_logits(evidence, names, fitted).softmax(dim=1)[:, trained:]
            beliefs = torch.cat([beliefs * (1 - new.sum(dim=1, keepdim=True)), new], dim=1)
        return beliefs * real[:, None]

    def real(self, evidence: Evidence, fitted: Calibration) -> Tensor:
        """The logit [N] that each detected box is an object."""
        return fitted.slope * evidence.objectness + fitted.shift

    def logits(
        self, batch: Batch, evidence: Evidence, real: Tensor, names: Tensor, fitted: Calibration
    ) -> Tensor:
        """Of the trained names [N, V]. A neighbour counts by the chance [N] that it is `real`."""
        logits = alone = fitted.appearance * evidence.likelihood + self.prior
        meanings = self.context.meanings(names)
        for _ in range(self.rounds):
            context = self.context(batch, logits.softmax(dim=1), real, meanings)
            logits = alone + fitted.context * (context - self.prior)
        return logits

    def text_logits(self, evidence: Evidence, names: Tensor, fitted: Calibration) -> Tensor:
        """Of any names [N, V + U]. A new one is taken to be as common as a typical trained one."""
        new = self.prior.mean().expand(len(names) - len(self.prior))
        return COSINE_UNIT * fitted.text * evidence.regions @ names.T + torch.cat([self.prior, new])
