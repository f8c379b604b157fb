"""The frozen image tower of a CLIP-family model, whose patches lie in the space of its text."""

from typing import Any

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
        """Each patch [B, T, h, w], taken the way that the tower takes the whole photo's vector."""
        tower = self.model.vision_model
        tokens = tower(pixel_values=values, interpolate_pos_encoding=True).last_hidden_state
        if self.config.model_type == "clip":
            patches = self.model.visual_projection(tower.post_layernorm(tokens[:, 1:]))
        else:  # SigLIP pools by attention. A mean over the box takes the place of its weights.
            attention = tower.head.attention
            weight, bias = (
                x.chunk(3)[2] for x in (attention.in_proj_weight, attention.in_proj_bias)
            )
            patches = attention.out_proj(F.linear(tokens, weight, bias))
        return (as_map(patches.half(), values, self.resize.stride),)
