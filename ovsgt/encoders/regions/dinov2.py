"""A box as DINOv2 sees it (Oquab et al., 2023): its middle, its whole and its surroundings."""

from typing import Any

from torch import Tensor

from ovsgt.encoders.pooling import as_map, pool
from ovsgt.encoders.region import RegionEncoder
from ovsgt.encoders.storage import Block
from ovsgt.runtime import hub
from ovsgt.runtime.backbone import Backbone, Output, Resizer

ZOOMS = 0.5, 1, 2


class Dinov2(Backbone):
    model_types = "dinov2", "dinov2_with_registers"

    @property
    def resize(self) -> Resizer:
        return Resizer(self.params.short_side, self.config.patch_size)

    def load(self) -> Any:
        from transformers import AutoModel

        return hub.load_pretrained(AutoModel, self.params.model)

    def forward(self, values: Tensor) -> Output:
        """The last layer's patches [B, C, h, w]."""
        first = 1 + getattr(self.config, "num_register_tokens", 0)
        patches = self.model(pixel_values=values).last_hidden_state[:, first:]
        return (as_map(patches, values, self.config.patch_size),)


class Encoder(RegionEncoder):
    backbone_type = Dinov2
    default_model = "facebook/dinov2-small"

    @property
    def storage(self) -> list[Block]:
        return [Block(kind="signed", width=self.backbone.config.hidden_size) for _ in ZOOMS]

    def describe(self, output: Output, boxes: Tensor) -> list[Tensor]:
        centres = ((boxes[:, :2] + boxes[:, 2:]) / 2).repeat(1, 2)
        return [pool(output[0], centres.lerp(boxes, zoom).clamp(0, 1)) for zoom in ZOOMS]
