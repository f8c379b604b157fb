"""What the rest of a scene says of a box's name."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovsgt.graphs.batch import Batch
from ovsgt.model import geometry
from ovsgt.model.unimp import add_up, gather

WIDTH = 96


class Context(nn.Module):
    """p(name | the box's shape, its neighbours' names and where they lie). It needs no photo.

    It has one round of messages, so a box's own name never comes back to it.
    """

    def __init__(self, names: int, text_width: int) -> None:
        super().__init__()
        width = WIDTH
        self.names = nn.Linear(text_width, width)
        self.layout = nn.Linear(geometry.edge_width(geometry.RICH), width)
        self.message = nn.Sequential(nn.ReLU(True), nn.Linear(width, width), nn.ReLU(True))
        self.shape = nn.Sequential(
            nn.Linear(geometry.shape(Batch.example()).shape[1], width), nn.ReLU()
        )
        self.classify = nn.Sequential(nn.Linear(2 * width, 256), nn.ReLU(), nn.Linear(256, names))

    def meanings(self, names: Tensor) -> Tensor:
        """What the names with embeddings [V, T] tell a neighbour [V, D]."""
        return F.linear(names, 5 * self.names.weight, self.names.bias)

    def forward(self, batch: Batch, beliefs: Tensor, real: Tensor, meanings: Tensor) -> Tensor:
        """Logits [N, V], from `beliefs` [N, V] over the names with these `meanings`.

        A neighbour counts by the probability [N] that it is a `real` object.
        """
        told = gather(beliefs @ meanings, batch.objects)
        trust = gather(real, batch.objects)[:, None]
        messages = (
            self.message(self.layout(geometry.edge_features(batch, geometry.RICH)) + told) * trust
        )
        heard = add_up(messages.float(), batch.subjects, real.shape[0])
        heard = heard * (1 + add_up(trust, batch.subjects, real.shape[0])).rsqrt()
        return self.classify(torch.cat([heard, self.shape(geometry.shape(batch))], dim=1)).float()
