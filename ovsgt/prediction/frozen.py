"""A trained model's box source and encoders. A backbone that several of them use runs once."""

from hashlib import sha256
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ovsgt.core.boxes import scale
from ovsgt.detection.passes import PhotoPass
from ovsgt.detection.source import DetectorParams
from ovsgt.detection.sources import load_source
from ovsgt.encoders.regions import load_encoders
from ovsgt.graphs.structure import distinct
from ovsgt.model.card import BackboneCard, Card
from ovsgt.model.folder import locate
from ovsgt.runtime import files, hub
from ovsgt.runtime.backbone import BackboneParams
from ovsgt.runtime.cache import Cache
from ovsgt.runtime.device import Precision


class FrozenModels:
    def __init__(
        self,
        folder: Path,
        card: Card,
        device: torch.device,
        precision: Precision,
        detector: str | None,
    ) -> None:
        """`detector`, as "model" or "kind:model", replaces the box source of training."""

        def settings(part: BackboneCard) -> BackboneParams:
            name = locate(folder, card, part)
            hub.check_revision(name, hub.revision(name), part.revision)
            return BackboneParams(model=name, short_side=part.short_side, precision=precision)

        kind, own = card.detector.kind, card.detector
        if not detector:
            detector = settings(own).model
        elif ":" in detector and not Path(detector).exists():
            kind, _, detector = detector.partition(":")
        chosen = DetectorParams(
            kind=kind, model=detector, short_side=own.short_side, precision=precision
        )
        self.source, self.duplicate_iou = load_source(chosen, device), card.graph.duplicate_iou
        encoders = [(encoder.kind, settings(encoder)) for encoder in card.encoders]
        self.encoders = load_encoders(encoders, device, self.source.backbone)

    def describe(self, photo: Image.Image, boxes: np.ndarray, cache: Cache | None) -> np.ndarray:
        """The stored rows [N, bytes] of boxes [N, 4] in pixels."""
        return self._rows(_pass(photo, cache), boxes / scale(np.array(photo.size)))

    def detect(self, photo: Image.Image, cache: Cache | None) -> tuple[np.ndarray, ...]:
        """The boxes [N, 4] in pixels that become nodes, with their scores, classes and rows."""
        corners, scores, classes = self.source(passing := _pass(photo, cache))
        boxes = corners * scale(np.array(photo.size))
        kept = distinct(boxes, self.duplicate_iou)
        return boxes[kept], scores[kept], classes[kept], self._rows(passing, corners)[kept]

    def _rows(self, photo: PhotoPass, corners: np.ndarray) -> np.ndarray:
        return np.hstack([encoder(photo, corners) for encoder in self.encoders])


def _pass(photo: Image.Image, cache: Cache | None) -> PhotoPass:
    digest = files.digest([photo.size, sha256(photo.tobytes()).digest()]) if cache else ""
    return PhotoPass(lambda: photo, digest, cache)
