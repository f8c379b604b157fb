"""A box as a CLIP-family image tower sees it: a vector in the space of the model's text."""

from torch import Tensor

from ovsgt.encoders.image_tower import ImageTower
from ovsgt.encoders.pooling import pool
from ovsgt.encoders.region import RegionEncoder
from ovsgt.encoders.storage import Block
from ovsgt.runtime.backbone import Output


class Encoder(RegionEncoder):
    backbone_type = ImageTower
    backbone: ImageTower
    default_model = "google/siglip-base-patch16-224"

    @property
    def storage(self) -> list[Block]:
        return [Block(kind="signed", width=self.backbone.width)]

    def describe(self, output: Output, boxes: Tensor) -> list[Tensor]:
        return [pool(output[0], boxes)]
