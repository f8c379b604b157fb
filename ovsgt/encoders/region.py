"""What a region encoder is. Each kind is one module of `regions/`."""

import dataclasses
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ovsgt.detection.passes import PhotoPass
from ovsgt.encoders.storage import Block
from ovsgt.runtime import files
from ovsgt.runtime.backbone import Backbone, Output
from ovsgt.runtime.cache import Arrays
from ovsgt.runtime.code import logic_digest


class RegionEncoder(ABC):
    """It describes any box of a photo, and is never told where the box came from."""

    backbone_type: ClassVar[type[Backbone]]
    default_model: ClassVar[str | None]  # None takes the model and settings of the section
    shares: ClassVar[str] = "detector"  # of params.yaml that this names.

    def __init__(self, kind: str, backbone: Backbone) -> None:
        self.kind, self.backbone = kind, backbone

    @property
    @abstractmethod
    def storage(self) -> list[Block]:
        """The width of each of `describe`'s tensors, and how it is kept."""

    @abstractmethod
    def describe(self, output: Output, boxes: Tensor) -> list[Tensor]:
        """Tensors [N, width] for boxes [N, 4], from one photo's output of the backbone."""

    def rows(self, output: Output, boxes: Tensor) -> Tensor:
        """`describe`'s tensors as they are stored [N, bytes]."""
        blocks = zip(self.storage, self.describe(output, boxes), strict=True)
        return torch.cat([block.pack(values.float()) for block, values in blocks], dim=1)

    @property
    def provenance(self) -> dict[str, Any]:
        storage = list(map(dataclasses.asdict, self.storage))
        return {"kind": self.kind} | self.backbone.provenance | {"storage": storage}

    @cached_property
    def _key(self) -> tuple[str, str]:
        return self.backbone.key, logic_digest(type(self).__module__)

    def key(self, digest: str, corners: np.ndarray) -> str:
        """What the cache knows the rows of some boxes of a photo by."""
        return files.digest([self._key, digest, corners.tobytes()])

    def __call__(self, photo: PhotoPass, corners: np.ndarray) -> np.ndarray:
        """The stored rows [N, bytes] of boxes [N, 4], given as fractions of the photo."""

        def compute() -> Arrays:
            boxes = torch.tensor(corners, device=self.backbone.device)
            return {"rows": self.rows(photo.through(self.backbone), boxes).cpu().numpy()}

        return photo.fetch(lambda digest: self.key(digest, corners), compute)["rows"]
