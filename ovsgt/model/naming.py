"""Names for boxes, in the data set's vocabulary: appearance times context, by Bayes' rule."""

import torch
from torch import Tensor, nn

from ovsgt.boxes import MATCH_IOU
from ovsgt.detection.features import unpack
from ovsgt.model import geometry
from ovsgt.model.batch import Batch
from ovsgt.model.layer import add_up, gather

CONTEXT_WIDTH = 96


class Context(nn.Module):
    """p(name | the box's shape, its neighbours' names and where they lie). It needs no photo.

    One round of messages, so a box's own name never comes back to it.
    """

    def __init__(self, names: int, text_width: int) -> None:
        super().__init__()
        width = CONTEXT_WIDTH
        self.names = nn.Linear(text_width, width)
        self.layout = nn.Linear(geometry.layout_width(rich=True), width)
        self.message = nn.Sequential(nn.ReLU(True), nn.Linear(width, width), nn.ReLU(True))
        self.shape = nn.Sequential(nn.Linear(geometry.SHAPE_WIDTH - 1, width), nn.ReLU())
        self.classify = nn.Sequential(nn.Linear(2 * width, 256), nn.ReLU(), nn.Linear(256, names))

    def forward(self, batch: Batch, layout: Tensor, beliefs: Tensor, names: Tensor) -> Tensor:
        """Logits [N, V], from `beliefs` [N, V] over the names with embeddings [V, T]."""
        nodes = len(beliefs)
        told = gather(beliefs @ self.names(5 * names), batch.objects)
        trust = gather(batch.confidence, batch.objects)[:, None]
        messages = self.message(self.layout(layout) + told) * trust
        heard = add_up(messages.float(), batch.subjects, nodes)
        heard = heard * (1 + add_up(trust, batch.subjects, nodes)).rsqrt()
        own = self.shape(geometry.shape(batch)[:, :-1])
        return self.classify(torch.cat([heard, own], dim=1)).float()


class Namer(nn.Module):
    """It reads visual features and boxes, never a given name."""

    def __init__(self, names: int, visual_width: int, text_width: int, rounds: int) -> None:
        super().__init__()
        self.rounds = rounds
        self.appearance = nn.Linear(visual_width, names).requires_grad_(False)  # log p(box | name)
        self.prior = nn.Buffer(torch.zeros(names))  # log p(name), for when there is no context
        self.context = Context(names, text_width)

    def forward(self, batch: Batch, names: Tensor) -> tuple[Tensor, Tensor]:
        """Each box's name [N] and its probability [N]. Every graph must have a photo."""
        likelihood = self.appearance(unpack(batch.features))
        layout = geometry.layout(batch, rich=True)
        beliefs = (likelihood + self.prior).softmax(dim=1)
        for _ in range(self.rounds):
            beliefs = (likelihood + self.context(batch, layout, beliefs, names)).softmax(dim=1)

        # Of two detections of one thing, only the surer may take a name.
        sure = beliefs * batch.confidence[:, None]
        detected = gather(batch.confidence, batch.subjects) < 1
        twins = (layout[:, 0] >= MATCH_IOU) & detected
        i, j = batch.subjects[twins], batch.objects[twins]
        beaten = add_up((gather(sure, j) > gather(sure, i)).float(), i, len(sure)) > 0
        scores, labels = torch.where(beaten, beliefs * 0.01, beliefs).max(dim=1)
        return labels, scores
