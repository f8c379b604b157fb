"""Names for boxes, in the data set's vocabulary: appearance times context, by Bayes' rule."""

import torch
from torch import Tensor, nn

from ovsgt.graphs.batch import Batch
from ovsgt.model import geometry
from ovsgt.model.unimp import add_up, gather

CONTEXT_WIDTH = 96


def cues(batch: Batch) -> Tensor:
    """What tells a real object from a stray detection, its looks aside [N, ·]."""
    shape, confidence = geometry.shape(batch), batch.confidence[:, None]
    sides = shape[:, 4:]
    extras = sides.square(), sides.prod(1, keepdim=True), confidence, (confidence + 1e-4).log()
    return torch.cat([shape, *extras], dim=1)


class Context(nn.Module):
    """p(name | the box's shape, its neighbours' names and where they lie). It needs no photo.

    It has one round of messages, so a box's own name never comes back to it.
    """

    def __init__(self, names: int, text_width: int) -> None:
        super().__init__()
        width = CONTEXT_WIDTH
        self.names = nn.Linear(text_width, width)
        self.layout = nn.Linear(geometry.edge_width(geometry.RICH), width)
        self.message = nn.Sequential(nn.ReLU(True), nn.Linear(width, width), nn.ReLU(True))
        self.shape = nn.Sequential(
            nn.Linear(geometry.shape(Batch.example()).shape[1], width), nn.ReLU()
        )
        self.classify = nn.Sequential(nn.Linear(2 * width, 256), nn.ReLU(), nn.Linear(256, names))

    def forward(self, batch: Batch, beliefs: Tensor, real: Tensor, names: Tensor) -> Tensor:
        """Logits [N, V], from `beliefs` [N, V] over the names with embeddings [V, T].

        A neighbour counts by the probability [N] that it is a `real` object.
        """
        told = gather(beliefs @ self.names(5 * names), batch.objects)
        trust = gather(real, batch.objects)[:, None]
        messages = (
            self.message(self.layout(geometry.edge_features(batch, geometry.RICH)) + told) * trust
        )
        heard = add_up(messages.float(), batch.subjects, real.shape[0])
        heard = heard * (1 + add_up(trust, batch.subjects, real.shape[0])).rsqrt()
        return self.classify(torch.cat([heard, self.shape(geometry.shape(batch))], dim=1)).float()


class Namer(nn.Module):
    """It reads visual features and boxes, never a given name."""

    def __init__(self, names: int, visual_width: int, text_width: int, rounds: int) -> None:
        super().__init__()
        self.rounds = rounds
        self.appearance = nn.Linear(visual_width, names).requires_grad_(False)  # log p(box | name)
        self.objectness = nn.Linear(
            visual_width + cues(Batch.example()).shape[1], 1
        ).requires_grad_(False)
        self.prior = nn.Buffer(torch.zeros(names))  # log p(name), before any context
        self.context = Context(names, text_width)

    def forward(self, batch: Batch, visual: Tensor, names: Tensor, detected: bool) -> Tensor:
        """p(the box is an object of that name) [N, V], from every box's features [N, ·]."""
        real = torch.ones_like(batch.confidence)
        if detected:
            real = self.objectness(torch.cat([visual, cues(batch)], dim=1))[:, 0].sigmoid()
        likelihood = self.appearance(visual)
        beliefs = (likelihood + self.prior).softmax(dim=1)
        for _ in range(self.rounds):
            beliefs = (likelihood + self.context(batch, beliefs, real, names)).softmax(dim=1)
        return beliefs * real[:, None]
