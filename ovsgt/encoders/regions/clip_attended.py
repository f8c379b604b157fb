"""What goes on in and around a box, as a CLIP-family image tower would caption it."""

from torch import Tensor

from ovsgt.encoders.pooling import pool_attended, zoom
from ovsgt.encoders.regions import clip_masked
from ovsgt.runtime.backbone import Output

SURROUNDINGS = 1.5  # Times the box's sides: enough to show what a hand holds.


class Encoder(clip_masked.Encoder):
    def describe(self, output: Output, boxes: Tensor) -> list[Tensor]:
        patches, logits = output
        return [pool_attended(patches, logits, zoom(boxes, SURROUNDINGS))]
