"""What a box source is. Each kind is one module of `sources/`."""

from abc import ABC, abstractmethod
from dataclasses import fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ovsgt.core.params import params
from ovsgt.detection.passes import PhotoPass
from ovsgt.runtime import files
from ovsgt.runtime.backbone import Backbone, BackboneParams, Output
from ovsgt.runtime.cache import Arrays
from ovsgt.runtime.code import logic_digest


@params
class DetectorParams(BackboneParams):
    kind: str = "detr"


class FoundBoxes(NamedTuple):
    """The Q boxes that a source finds in one photo, the best first."""

    corners: np.ndarray  # [Q, 4] as fractions of the photo
    scores: np.ndarray  # [Q]
    classes: np.ndarray  # [Q] indices into the source's `classes`, or -1


NONE = FoundBoxes(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int16))
Found = tuple[Tensor, Tensor, Tensor]


def on_host(found: Found) -> Found:
    """In one copy, since the host waits for a GPU at each."""
    table = torch.column_stack([part.float() for part in found]).cpu()
    return table[:, :4].contiguous(), table[:, 4].contiguous(), table[:, 5].short()


class BoxSource(ABC):
    backbone_type: ClassVar[type[Backbone]]

    def __init__(self, params: DetectorParams, device: torch.device) -> None:
        self.params, self.backbone = params, self.backbone_type(params, device)

    @property
    def parts(self) -> list[BoxSource]:
        """Any sources that it builds on, and then itself."""
        return [self]

    @property
    def classes(self) -> list[str]:
        """The source's own names for things, if it has any."""
        return []

    @abstractmethod
    def find(self, output: Output) -> Found:
        """The fields of `FoundBoxes`, from one photo's output of the backbone."""

    def look(self, photo: PhotoPass) -> Found:
        return self.find(photo.through(self.backbone))

    @property
    def _own_params(self) -> dict[str, Any]:
        names = [f.name for f in fields(DetectorParams)[len(fields(BackboneParams)) :]]
        return {name: getattr(self.params, name) for name in names}

    @property
    def provenance(self) -> dict[str, Any]:
        return self._own_params | self.backbone.provenance | {"classes": self.classes}

    @cached_property
    def _key(self) -> tuple[object, ...]:
        return self.backbone.key, self._own_params, logic_digest(type(self).__module__)

    def key(self, digest: str) -> str:
        """What the cache knows a photo's boxes by."""
        return files.digest([self._key, digest])

    def __call__(self, photo: PhotoPass) -> FoundBoxes:
        def compute() -> Arrays:
            return FoundBoxes(*(part.numpy() for part in on_host(self.look(photo))))._asdict()

        return FoundBoxes(**photo.fetch(self.key, compute))
