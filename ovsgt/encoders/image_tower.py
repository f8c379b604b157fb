"""The frozen image tower of a CLIP-family model, whose patches lie in the space of its text."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.runtime import hub
from ovsgt.runtime.backbone import Backbone, Output, Resizer, as_map


class ImageTower(Backbone):
    model_types = "clip", "siglip"
    is_cached = True

    @property
    def resize(self) -> Resizer:
        return Resizer(self.params.short_side, self.config.vision_config.patch_size)

    @property
    def width(self) -> int:
        is_clip = self.config.model_type == "clip"
        return self.config.projection_dim if is_clip else self.config.vision_config.hidden_size

    def load(self) -> Any:
        from transformers import AutoModel

        model = hub.load_pretrained(AutoModel, self.params.model)
        model.text_model = None
        return model

    def forward(self, values: Tensor) -> Output:
        """Each patch [B, T, h, w], taken the way that the tower takes the whole photo's vector.

        And the logits [B, heads, h, w] of the attention that the patch gets in that vector.
        """
        tower = self.model.vision_model
        tokens = tower(pixel_values=values, interpolate_pos_encoding=True).last_hidden_state
        if self.config.model_type == "clip":  # It has no pooling head, so all patches are equal.
            patches = self.model.visual_projection(tower.post_layernorm(tokens[:, 1:]))
            logits = torch.zeros_like(patches[..., :1])
        else:
            attention, heads = tower.head.attention, tower.head.attention.num_heads
            weights, biases = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
            patches = attention.out_proj(F.linear(tokens, weights[2], biases[2]))
            query = F.linear(tower.head.probe, weights[0], biases[0]).view(heads, 1, -1)
            asked = (query @ weights[1].unflatten(0, (heads, -1)))[:, 0]
            logits = F.linear(tokens, asked * attention.head_dim**-0.5)
        return tuple(as_map(x.half(), values, self.resize.stride) for x in (patches, logits))
