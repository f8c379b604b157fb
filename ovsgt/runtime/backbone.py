"""A frozen network over photos. Box sources and encoders read its output, and may share one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor

from ovsgt.core.errors import ModelError
from ovsgt.core.params import params
from ovsgt.runtime import files, hub
from ovsgt.runtime.device import Precision, autocast, resolve

LONGEST_SIDE = 1333 / 800  # As a multiple of the short side, as in DETR.
LIBRARIES = "torch", "transformers", "pillow"

Side = Annotated[int, Field(ge=32, le=2048)]
Output = tuple[Tensor, ...]


@params
class BackboneParams:
    model: str
    short_side: Side
    precision: Precision


@dataclass(frozen=True)
class Resizer:
    """Photo → pixels. Sides are multiples of the stride, so that many photos share a shape."""

    short_side: int
    stride: int
    fixed: tuple[int, int] | None = None  # For a model that accepts one size only.

    def size(self, width: int, height: int) -> tuple[int, int]:
        scale = self.short_side * min(1 / min(width, height), LONGEST_SIDE / max(width, height))
        columns, rows = (max(round(side * scale / self.stride), 1) for side in (width, height))
        return self.fixed or (columns * self.stride, rows * self.stride)

    def __call__(self, photo: Image.Image) -> Tensor:
        """[H, W, 3] bytes."""
        resized = photo.resize(self.size(*photo.size), Image.Resampling.BILINEAR, reducing_gap=3)
        return torch.from_numpy(np.array(resized))


def as_map(patches: Tensor, values: Tensor, stride: int) -> Tensor:
    """A ViT's patch tokens [B, h · w, C] for pixels [B, 3, H, W] → [B, C, h, w]."""
    return patches.mT.unflatten(2, (values.shape[2] // stride, -1))


class Backbone(ABC):
    """Its weights are loaded on first use, so a run that finds all in the cache never pays."""

    model_types: ClassVar[tuple[str, ...]]  # Those in config.json that it can run.
    is_cached: ClassVar[bool] = False  # Whether its output is in fp16, and small enough to keep.

    def __init__(self, params: BackboneParams, device: torch.device) -> None:
        from transformers import AutoConfig

        self.params = replace(params, precision=resolve(params.precision, device))
        self.device = device
        self.config = hub.load_pretrained(AutoConfig, params.model)
        if self.config.model_type not in self.model_types:
            raise ModelError(
                f"{params.model} is a {self.config.model_type}; "
                f"give one of {', '.join(self.model_types)}"
            )

    @property
    @abstractmethod
    def resize(self) -> Resizer: ...

    @abstractmethod
    def load(self) -> Any:
        """The pretrained module."""

    @abstractmethod
    def forward(self, values: Tensor) -> Output:
        """Normalised pixels [B, 3, H, W] → tensors [B, ...]."""

    @cached_property
    def key(self) -> str:
        """Two backbones with one key give the same output."""
        model = type(self).__name__, hub.fingerprint(self.params.model)
        settings = self.params.short_side, self.params.precision, self.device.type
        return files.digest([model, settings, *map(version, LIBRARIES)])

    @property
    def provenance(self) -> dict[str, Any]:
        """What a model's card says of it."""
        fields = "model", "short_side", "precision"
        settings = {name: getattr(self.params, name) for name in fields}
        return settings | {"revision": hub.revision(self.params.model)}

    @cached_property
    def model(self) -> Any:
        return self.load().eval().requires_grad_(False).to(self.device)

    @cached_property
    def processor(self) -> Any:
        from transformers import AutoImageProcessor

        return hub.load_pretrained(AutoImageProcessor, self.params.model)

    @cached_property
    def _statistics(self) -> Tensor:
        own = [self.processor.image_mean, self.processor.image_std]
        return torch.tensor(own if self.processor.do_normalize else [[0], [1]], device=self.device)

    def normalise(self, pixels: Tensor) -> Tensor:
        """Bytes [B, H, W, 3] → the model's input [B, 3, H, W], as its own processor would."""
        mean, std = self._statistics
        return ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)

    @torch.no_grad()
    def __call__(self, pixels: Sequence[Tensor]) -> list[Output]:
        """Each resized photo's output. They must have one shape: padding would move the boxes."""
        shape, pinned = (len(pixels), *pixels[0].shape), self.device.type == "cuda"
        batch = torch.stack([*pixels], out=torch.empty(shape, dtype=torch.uint8, pin_memory=pinned))
        values = self.normalise(batch.to(self.device, non_blocking=True))
        self.model  # noqa: B018 - loaded outside autocast
        with autocast(self.params.precision, self.device):
            return list(zip(*self.forward(values), strict=True))
