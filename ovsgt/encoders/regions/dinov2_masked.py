"""A box as the box head's ViT sees it: the thing in it, its whole and its surroundings."""

from torch import Tensor

from ovsgt.detection.dinov2 import Dinov2
from ovsgt.encoders.pooling import pool, pool_masked, zoom
from ovsgt.encoders.region import RegionEncoder
from ovsgt.encoders.storage import Block
from ovsgt.runtime.backbone import Output


class Encoder(RegionEncoder):
    backbone_type = Dinov2
    default_model = None
    shares = "box_head"

    @property
    def storage(self) -> list[Block]:
        return [Block(kind="coarse", width=self.backbone.config.hidden_size)] * 3

    def describe(self, output: Output, boxes: Tensor) -> list[Tensor]:
        patches = output[0].float()
        return [pool_masked(patches, boxes), pool(patches, boxes), pool(patches, zoom(boxes, 2))]
