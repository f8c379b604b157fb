"""A box as DETR sees it, as in the paper: the backbone's last two maps, and the classes there."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.core.boxes import iou
from ovsgt.detection.detr import Detr
from ovsgt.encoders.pooling import pool
from ovsgt.encoders.region import RegionEncoder
from ovsgt.encoders.storage import Block
from ovsgt.runtime.backbone import Output

CHANNELS = 1024  # Each map is narrowed to this many.


class Encoder(RegionEncoder):
    backbone_type = Detr
    default_model = None

    @property
    def storage(self) -> list[Block]:
        classes = self.backbone.config.num_labels
        return [Block(kind="halves", width=2 * CHANNELS), Block(kind="fractions", width=classes)]

    def describe(self, output: Output, boxes: Tensor) -> list[Tensor]:
        """The maps' means over each box; and for each class, the queries' best IoU² · √p."""
        queries, probabilities, fine, coarse = output
        means = [F.adaptive_avg_pool1d(pool(m, boxes)[:, None], CHANNELS) for m in (coarse, fine)]
        overlap = iou(boxes[:, None], queries, pixel=0, least=1e-6)
        evidence = (overlap[..., None].square() * probabilities.sqrt()).amax(dim=1)
        return [torch.cat(means, dim=2)[:, 0], evidence]
