"""The kinds of region encoder. `encode.encoders` names modules here, which define `Encoder`."""

from collections.abc import Iterable
from typing import Annotated

import torch
from pydantic import Field

from ovsgt.core.params import params
from ovsgt.encoders.region import RegionEncoder
from ovsgt.runtime.backbone import Backbone, BackboneParams, Side
from ovsgt.runtime.device import Precision
from ovsgt.runtime.plugins import load_kind


@params
class EncodeParams:
    encoders: Annotated[list[str], Field(min_length=1)]  # Each is "kind" or "kind:model".
    short_side: Side
    precision: Precision

    def backbones(self, **sections: BackboneParams) -> list[tuple[str, BackboneParams]]:
        """Each encoder's kind, and its backbone's params, given `detector` and `box_head`."""
        chosen = []
        for kind, _, model in (entry.partition(":") for entry in self.encoders):
            cls = load_kind(__name__, kind).Encoder
            like = self if cls.default_model else sections[cls.shares]
            name = model or cls.default_model or sections[cls.shares].model
            params = BackboneParams(
                model=name, short_side=like.short_side, precision=like.precision
            )
            chosen.append((kind, params))
        return chosen


def load_encoders(
    chosen: Iterable[tuple[str, BackboneParams]], device: torch.device, *others: Backbone
) -> list[RegionEncoder]:
    """An encoder whose backbone equals another's, or one of the `others`, shares it."""
    backbones, encoders = {backbone.key: backbone for backbone in others}, []
    for kind, settings in chosen:
        cls = load_kind(__name__, kind).Encoder
        backbone = cls.backbone_type(settings, device)
        encoders.append(cls(kind, backbones.setdefault(backbone.key, backbone)))
    return encoders
