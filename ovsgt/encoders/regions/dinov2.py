"""A box as DINOv2 sees it: its middle, its whole and its surroundings."""

from torch import Tensor

from ovsgt.detection.dinov2 import Dinov2
from ovsgt.encoders.pooling import pool, zoom
from ovsgt.encoders.region import RegionEncoder
from ovsgt.encoders.storage import Block
from ovsgt.runtime.backbone import Output

ZOOMS = 0.5, 1, 2


class Encoder(RegionEncoder):
    backbone_type = Dinov2
    default_model = "facebook/dinov2-small"

    @property
    def storage(self) -> list[Block]:
        return [Block(kind="signed", width=self.backbone.config.hidden_size) for _ in ZOOMS]

    def describe(self, output: Output, boxes: Tensor) -> list[Tensor]:
        return [pool(output[0], zoom(boxes, factor)) for factor in ZOOMS]
