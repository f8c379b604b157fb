"""A frozen DINOv2 (Oquab et al., 2023), or any ViT that transformers lays out in the same way."""

from typing import Any

import torch
from torch import Tensor

from ovsgt.runtime import hub
from ovsgt.runtime.backbone import Backbone, Output, Resizer, as_map


class Dinov2(Backbone):
    model_types = "dinov2", "dinov2_with_registers", "dinov3_vit"
    is_cached = True

    @property
    def resize(self) -> Resizer:
        return Resizer(self.params.short_side, self.config.patch_size)

    def load(self) -> Any:
        from transformers import AutoModel

        return hub.load_pretrained(AutoModel, self.params.model)

    def forward(self, values: Tensor) -> Output:
        """The patches [B, C, h, w] of the last layer, and of the one three quarters of the way up.

        The last knows best what a thing is, and the earlier one where it ends.
        """
        output = self.model(pixel_values=values, output_hidden_states=True)
        earlier = output.hidden_states[self.config.num_hidden_layers * 3 // 4]
        layers = output.last_hidden_state, torch.layer_norm(earlier, earlier.shape[-1:])
        first = 1 + getattr(self.config, "num_register_tokens", 0)
        return tuple(as_map(x[:, first:].half(), values, self.config.patch_size) for x in layers)
