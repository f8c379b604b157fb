"""A trained model's box source and encoders. A backbone that several of them use runs once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ovsgt.core.boxes import scale
from ovsgt.core.scenes import Scenes
from ovsgt.detection.blank import is_blank
from ovsgt.detection.head import BoxHead
from ovsgt.detection.joined import JoinedSource
from ovsgt.detection.passes import PhotoPass
from ovsgt.detection.source import BoxSource, DetectorParams
from ovsgt.detection.sources import load_source
from ovsgt.encoders.region import RegionEncoder
from ovsgt.encoders.regions import load_encoders
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.structure import distinct
from ovsgt.model.card import Card
from ovsgt.model.folder import locate
from ovsgt.runtime import files, hub
from ovsgt.runtime.backbone import Backbone
from ovsgt.runtime.cache import Cache
from ovsgt.runtime.device import Precision
from ovsgt.runtime.hub import Pretrained

DETECTOR_SIDE = 480  # In pixels, for a detector that is given to a model which had none.


@dataclass
class FrozenModels:
    folder: Path
    card: Card
    head: BoxHead | None
    device: torch.device
    precision: Precision
    detector: str | None  # As "model" or "kind:model", it replaces the box source of training.
    _backbones: dict[str, Backbone] = field(default_factory=dict)

    @cached_property
    def source(self) -> BoxSource:
        source = self._detector()
        if (card := self.card.box_head) and self.head and not self.detector:
            card = replace(card, model=self._located(card), precision=self.precision)
            source = JoinedSource(source, self.head, card, self.device)
        assert source, "a card has a detector or a box head"
        for part in source.parts:
            part.backbone = self._backbones.setdefault(part.backbone.key, part.backbone)
        return source

    def _detector(self) -> BoxSource | None:
        own = self.card.detector
        if not (model := self.detector or (own and self._located(own))):
            return None
        kind, side = (own.kind, own.short_side) if own else ("detr", DETECTOR_SIDE)
        if self.detector and ":" in model and not Path(model).exists():
            kind, _, model = model.partition(":")
        params = DetectorParams(kind=kind, model=model, short_side=side, precision=self.precision)
        return load_source(params, self.device)

    @cached_property
    def encoders(self) -> list[RegionEncoder]:
        chosen = [
            (encoder.kind, replace(encoder, model=self._located(encoder), precision=self.precision))
            for encoder in self.card.encoders
        ]
        encoders = load_encoders(chosen, self.device, *self._backbones.values())
        self._backbones |= {encoder.backbone.key: encoder.backbone for encoder in encoders}
        return encoders

    def _located(self, part: Pretrained) -> str:
        name = locate(self.folder, self.card, part)
        hub.check_revision(name, hub.revision(name), part.revision)
        return name

    def passes(self, photos: Sequence[Image.Image]) -> list[PhotoPass]:
        """Take photos through every backbone, those of one shape together."""
        passes = list(map(photo_pass, photos))
        for backbone in self.backbones:
            shapes = defaultdict(list)
            for photo, passing in zip(photos, passes, strict=True):
                pixels = backbone.resize(photo)
                shapes[pixels.shape].append((passing, pixels))
            for group in shapes.values():
                members, batch = zip(*group, strict=True)
                for passing, output in zip(members, backbone(batch), strict=True):
                    passing.keep(backbone, output)
        return passes

    @property
    def backbones(self) -> list[Backbone]:
        parts: list[BoxSource | RegionEncoder] = [*self.source.parts, *self.encoders]
        return list(dict.fromkeys(part.backbone for part in parts))

    def given(self, photo: Image.Image | None, scene: Scenes, passing: PhotoPass | None) -> Nodes:
        """The graph of one image's given boxes."""
        rows = self.describe(photo, scene.boxes, passing) if photo else None
        return self._nodes(scene.sizes[0], scene.boxes, np.ones(len(scene.boxes), np.float32), rows)

    def detected(self, photo: Image.Image, passing: PhotoPass | None) -> tuple[Nodes, np.ndarray]:
        """The graph of the boxes found in a photo, and the source's classes [N] for them."""
        boxes, scores, classes, rows = self.detect(photo, passing)
        return self._nodes(photo.size, boxes, scores, rows), classes

    def _nodes(
        self, size: Any, boxes: np.ndarray, confidence: np.ndarray, features: np.ndarray | None
    ) -> Nodes:
        none = np.empty((0, sum(block.bytes for block in self.card.storage)), np.uint8)
        return Nodes.join(
            self.card.graph,
            offsets=np.array([0, len(boxes)]),
            sizes=np.array([size]),
            boxes=boxes,
            confidence=confidence,
            has_features=np.array([features is not None]),
            features=none if features is None else features,
        )

    def describe(
        self, photo: Image.Image, boxes: np.ndarray, passing: PhotoPass | None
    ) -> np.ndarray:
        """The stored rows [N, bytes] of boxes [N, 4] in pixels."""
        return self._rows(passing or photo_pass(photo), boxes / scale(np.array(photo.size)))

    def detect(self, photo: Image.Image, passing: PhotoPass | None) -> tuple[np.ndarray, ...]:
        """The boxes [N, 4] in pixels that become nodes, with their scores, classes and rows."""
        corners, scores, classes = self.source(passing := passing or photo_pass(photo))
        boxes = corners * scale(np.array(photo.size))
        kept = distinct(boxes, self.card.graph.duplicate_iou)
        kept &= not is_blank(self.backbones[0].resize(photo))
        return boxes[kept], scores[kept], classes[kept], self._rows(passing, corners)[kept]

    def _rows(self, photo: PhotoPass, corners: np.ndarray) -> np.ndarray:
        return np.hstack([encoder(photo, corners) for encoder in self.encoders])


def photo_pass(photo: Image.Image, cache: Cache | None = None) -> PhotoPass:
    """A `cache` keeps the frozen models' work on the photo."""
    digest = files.digest([photo.size, sha256(photo.tobytes()).digest()]) if cache else ""
    return PhotoPass(lambda: photo, digest, cache)
