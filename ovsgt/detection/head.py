"""The box head: a small network that finds a data set's kind of boxes in a frozen ViT's patches."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovsgt.core.params import Count, Share, params
from ovsgt.runtime.backbone import BackboneParams, Output
from ovsgt.runtime.cache import Arrays
from ovsgt.runtime.device import autocast
from ovsgt.runtime.hub import Pretrained

SIZES = 0.08, 0.21, 0.55  # Of the boxes that each cell starts from, as fractions of the photo.
DILATIONS = 1, 2, 4, 1
FIRST_CHANCE = 0.02  # Every box's score before training.


@params
class HeadParams(BackboneParams):
    width: Count
    grid: Count
    nms_iou: Share
    sure_detection: Share | None  # With None, the head works alone and no detector runs.
    flip: Share = 0  # The share of its training photos that are mirrored.


@params
class HeadCard(HeadParams, Pretrained):
    """What is stored with a trained head."""

    channels: Count


class Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.convolve = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.mix = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        """[B, g, g, D] → the same."""
        y = self.convolve(self.norm(x).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return x + self.mix(F.gelu(y))


class BoxHead(nn.Module):
    """Each cell of a g × g grid proposes a small, a middling and a large box: A in all.

    Photos of any shape are resampled to that grid, and so share a batch without padding.
    """

    def __init__(self, params: HeadParams, channels: int) -> None:
        """`channels` is the width of the backbone's maps, all together."""
        super().__init__()
        width, self.knows_mirrors = params.width, params.flip > 0
        self.project, self.position = nn.Linear(channels, width), nn.Linear(2, width)
        self.blocks = nn.Sequential(*(Block(width, d) for d in DILATIONS), nn.LayerNorm(width))
        self.hidden = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU())
        self.out = nn.Linear(2 * width, 5 * len(SIZES))
        with torch.no_grad():
            self.out.weight.mul_(0.1)
            self.out.bias.view(-1, 5).copy_(torch.tensor([0, 0, 0, 0, math.log(FIRST_CHANCE)]))
        steps = (torch.arange(params.grid) + 0.5) / params.grid
        cells = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2)
        self.steps = nn.Buffer(steps, persistent=False)
        self.cells = nn.Buffer(cells, persistent=False)  # [g, g, 2] the x and y of their centres
        self.sizes = nn.Buffer(torch.tensor(SIZES)[:, None], persistent=False)
        self.views = nn.Buffer(torch.tensor([[0.0, 0, 1, 1], [1, 0, 0, 1]]), persistent=False)

    def load(self, weights: Arrays) -> None:
        self.load_state_dict({name: torch.from_numpy(weight) for name, weight in weights.items()})

    @property
    def anchors(self) -> Tensor:
        """The centre [A, 2] of the cell that proposes each box."""
        return self.cells.flatten(0, 1).repeat_interleave(len(SIZES), dim=0)

    def forward(self, outputs: Sequence[Output], windows: Tensor) -> tuple[Tensor, Tensor]:
        """Corners [B, A, 4] and logits [B, A], from each photo's maps [C, h, w].

        The head sees only `windows` [B, 4] of the photos, of which the corners are fractions. A
        window that runs from right to left is a mirror image.
        """
        x = torch.stack([self._resample(*view) for view in zip(outputs, windows, strict=True)])
        x = self.hidden(self.blocks(x.float() + self.position(self.cells * 2 - 1)))
        with autocast("fp32", x.device):  # bf16 would move the boxes.
            shift, scale, logits = self.out(x.float()).unflatten(3, (-1, 5)).split([2, 2, 1], dim=4)
            centre = self.cells[:, :, None] + self.sizes * shift / 2
            half = self.sizes * scale.clamp(max=4).exp() / 2
            return torch.cat([centre - half, centre + half], dim=4).flatten(1, 3), logits.flatten(1)

    def propose(self, output: Output) -> tuple[Tensor, Tensor]:
        """One photo's corners [A, 4] and logits [A].

        A head that learnt from mirror images gives the mean of what it finds in both views.
        """
        views = self.views[: 1 + self.knows_mirrors]
        corners, logits = self([output] * len(views), views)
        if not self.knows_mirrors:
            return corners[0], logits[0]
        twins = torch.arange(logits.shape[1], device=logits.device)
        twins = twins.view(*self.cells.shape[:2], -1).flip(1).flatten()
        x1, y1, x2, y2 = corners[1, twins].unbind(dim=1)
        unmirrored = torch.stack([1 - x2, y1, 1 - x1, y2], dim=1)
        return (corners[0] + unmirrored) / 2, (logits[0] + logits[1, twins]) / 2

    def _resample(self, maps: Output, window: Tensor) -> Tensor:
        """A window's projected patches [g, g, D], by linear interpolation along each axis."""
        x = self.project(torch.cat([m.permute(1, 2, 0).float() for m in maps], dim=2))
        for axis in 1, 0:  # Each turn resamples the first dimension, and swaps it with the second.
            cells = x.shape[0]
            places = torch.lerp(window[axis], window[axis + 2], self.steps) * cells - 0.5
            gaps = places.clamp(0, cells - 1)[:, None] - torch.arange(cells, device=x.device)
            x = ((1 - gaps.abs()).relu() @ x.flatten(1)).unflatten(1, x.shape[1:]).transpose(0, 1)
        return x
