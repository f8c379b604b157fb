"""The thing in a box as a CLIP-family image tower sees it, in the space of the model's text."""

from torch import Tensor

from ovsgt.encoders.pooling import pool_masked
from ovsgt.encoders.regions import clip
from ovsgt.encoders.storage import Block
from ovsgt.runtime.backbone import Output


class Encoder(clip.Encoder):
    @property
    def storage(self) -> list[Block]:
        return [Block(kind="coarse", width=self.backbone.width)]

    def describe(self, output: Output, boxes: Tensor) -> list[Tensor]:
        return [pool_masked(output[0], boxes)]
