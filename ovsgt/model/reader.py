"""The namer's view of a box: its features and its shape, then those of its neighbours."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovsgt.graphs.batch import Batch
from ovsgt.model import geometry
from ovsgt.model.unimp import gather

HEADS = 4
DROPOUT = 0.2


def cues(batch: Batch) -> Tensor:
    """What tells a real object from a stray detection, its looks aside [N, ·]."""
    shape, confidence = geometry.shape(batch), batch.confidence[:, None]
    sides = shape[:, 4:]
    extras = sides.square(), sides.prod(1, keepdim=True), confidence, (confidence + 1e-4).log()
    return torch.cat([shape, *extras], dim=1)


CUES = cues(Batch.example()).shape[1]


class Reader(nn.Module):
    """One transformer layer over each graph. Where two boxes lie biases their attention."""

    def __init__(self, visual_width: int, width: int) -> None:
        super().__init__()
        self.visual, self.cues = nn.Linear(visual_width, width), nn.Linear(CUES, width)
        self.dropout = nn.Dropout(DROPOUT)
        self.layout = nn.Sequential(
            nn.Linear(geometry.edge_width(geometry.RICH), 16), nn.ReLU(True), nn.Linear(16, HEADS)
        )
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.refine = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )
        self.normalise = nn.LayerNorm(width)

    def forward(self, batch: Batch, visual: Tensor) -> Tensor:
        """Standardised features [N, ·] → [N, D]."""
        x = self.dropout(F.gelu(self.visual(visual) + self.cues(cues(batch)))).float()
        x = x + self.merge(self._attend(batch, x))
        return self.dropout(self.normalise(x + self.refine(x)))

    def _attend(self, batch: Batch, x: Tensor) -> Tensor:
        """Graphs are padded to n nodes: at this width, that is faster than going edge by edge."""
        graphs, nodes = len(batch.offsets) - 1, torch.arange(x.shape[0], device=x.device)
        n = int(batch.offsets.diff().max()) if graphs > 1 else x.shape[0]
        graph = (nodes[:, None] >= batch.offsets[1:]).sum(dim=1)
        index = nodes - batch.offsets[graph]
        slots = graph * n + index
        projected = self.project(x)
        padded = projected.new_zeros(graphs * n, projected.shape[1]).index_copy(0, slots, projected)
        query, key, value = padded.view(graphs, n, 3, HEADS, x.shape[1] // HEADS).permute(
            2, 0, 3, 1, 4
        )

        layout = self.layout(geometry.edge_features(batch, geometry.RICH))
        alone = torch.eye(n, device=x.device).log().to(layout.dtype)  # A box always sees itself.
        bias = alone.flatten().repeat(HEADS, graphs)
        bias = bias.index_copy(1, slots[batch.subjects] * n + index[batch.objects], layout.T)
        bias = bias.view(HEADS, graphs, n, n).transpose(0, 1)
        weights = (query @ key.mT * key.shape[3] ** -0.5 + bias).softmax(dim=3)
        return gather((weights @ value).transpose(1, 2).reshape(-1, x.shape[1]), slots)
