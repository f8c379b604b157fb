"""What a box source is. Each kind is one module of `sources/`."""

from abc import ABC, abstractmethod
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
    """The Q boxes that a source finds in one photo, the most confident first."""

    corners: np.ndarray  # [Q, 4] as fractions of the photo
    scores: np.ndarray  # [Q]
    classes: np.ndarray  # [Q] indices into the source's `classes`, or -1


class BoxSource(ABC):
    backbone_type: ClassVar[type[Backbone]]

    def __init__(self, params: DetectorParams, device: torch.device) -> None:
        self.kind, self.backbone = params.kind, self.backbone_type(params, device)

    @property
    def classes(self) -> list[str]:
        """The source's own names for things, if it has any."""
        return []

    @abstractmethod
    def find(self, output: Output) -> tuple[Tensor, Tensor, Tensor]:
        """The fields of `FoundBoxes`, from one photo's output of the backbone."""

    @property
    def provenance(self) -> dict[str, Any]:
        return {"kind": self.kind} | self.backbone.provenance | {"classes": self.classes}

    @cached_property
    def _key(self) -> tuple[str, str]:
        return self.backbone.key, logic_digest(type(self).__module__)

    def key(self, digest: str) -> str:
        """What the cache knows a photo's boxes by."""
        return files.digest([self._key, digest])

    def __call__(self, photo: PhotoPass) -> FoundBoxes:
        def compute() -> Arrays:
            corners, scores, classes = self.find(photo.through(self.backbone))
            parts = corners.float(), scores.float(), classes.short()
            return FoundBoxes(*(part.cpu().numpy() for part in parts))._asdict()

        return FoundBoxes(**photo.fetch(self.key, compute))
