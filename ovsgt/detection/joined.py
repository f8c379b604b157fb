"""The default box source: a detector's sure boxes, and the best that a box head adds to them."""

from functools import cached_property
from typing import Any

import torch
from torchvision.ops import nms

from ovsgt.detection.detr import MAX_QUERIES
from ovsgt.detection.dinov2 import Dinov2
from ovsgt.detection.head import BoxHead, HeadCard, HeadParams
from ovsgt.detection.passes import PhotoPass
from ovsgt.detection.source import NONE, BoxSource, Found, on_host
from ovsgt.detection.store import TrainedHead
from ovsgt.runtime import files
from ovsgt.runtime.backbone import Output
from ovsgt.runtime.code import logic_digest
from ovsgt.runtime.device import autocast

CANDIDATES = 1000  # Of the head's boxes. Suppression leaves enough of these.


class JoinedSource(BoxSource):
    """Its backbone is the head's. The detector is a source of its own, and is cached as one."""

    def __init__(
        self, detector: BoxSource | None, head: BoxHead, params: HeadParams, device: torch.device
    ) -> None:
        self.detector, self.head, self.head_params = detector, head.to(device).eval(), params
        self.backbone = Dinov2(params, device)

    @staticmethod
    def of(detector: BoxSource | None, trained: TrainedHead, device: torch.device) -> JoinedSource:
        assert trained.card
        head = BoxHead(card := HeadCard(**trained.card), card.channels)
        head.load(trained.weights)
        return JoinedSource(detector, head, card, device)

    @property
    def parts(self) -> list[BoxSource]:
        return [self.detector, self] if self.detector else [self]

    @property
    def classes(self) -> list[str]:
        return self.detector.classes if self.detector else []

    @property
    def provenance(self) -> dict[str, Any]:
        return self.detector.provenance if self.detector else {"classes": []}

    @cached_property
    def _key(self) -> tuple[object, ...]:
        weights = [weight.cpu().numpy().tobytes() for weight in self.head.state_dict().values()]
        head = self.head_params
        settings = head.grid, head.nms_iou, head.sure_detection, head.flip
        own = self.backbone.key, files.digest(weights), settings, logic_digest(__name__)
        return self.detector and self.detector.key(""), *own

    @torch.no_grad()
    def find(self, output: Output) -> Found:
        """The head's own boxes, which have no classes."""
        with autocast(self.backbone.params.precision, self.backbone.device):
            corners, logits = self.head.propose(output)
        order = logits.argsort(descending=True, stable=True)[:CANDIDATES]
        return corners[order].clamp(0, 1), logits[order].sigmoid(), torch.full_like(order, -1)

    def look(self, photo: PhotoPass) -> Found:
        own = self.find(photo.through(self.backbone))
        corners, scores, classes = map(
            torch.from_numpy, self.detector(photo) if self.detector else NONE
        )
        return self.merge(on_host(own), (corners, scores, classes))

    def merge(self, own: Found, detected: Found | None = None) -> Found:
        """The detector's sure boxes, then the head's that repeat no earlier box."""
        corners, scores, classes = own
        kept = torch.zeros_like(scores, dtype=torch.bool)
        if detected:
            sure = detected[1] >= (self.head_params.sure_detection or 0)
            parts = zip((*detected, sure), (*own, kept), strict=True)  # Even two sure riders stay.
            corners, scores, classes, kept = (torch.cat([a[sure], b]) for a, b in parts)
        ranks = -torch.arange(scores.shape[0]).float()
        kept = kept.index_fill(0, nms(corners, ranks, self.head_params.nms_iou), True)
        rows = (kept & (kept.cumsum(dim=0) <= MAX_QUERIES)).nonzero()[:, 0]
        return corners[rows], scores[rows], classes[rows]


def join(detector: BoxSource, trained: TrainedHead) -> BoxSource:
    """The detector, with the box head if one was trained."""
    if trained.card is None:
        return detector
    beside = None if trained.card["sure_detection"] is None else detector
    return JoinedSource.of(beside, trained, detector.backbone.device)
