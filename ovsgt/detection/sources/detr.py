"""The best queries of a DETR-family detector, each under its likeliest class."""

from torch import Tensor

from ovsgt.detection.detr import Detr, class_names
from ovsgt.detection.source import BoxSource
from ovsgt.runtime.backbone import Output


class Source(BoxSource):
    backbone_type = Detr

    @property
    def classes(self) -> list[str]:
        return class_names(self.backbone.config)

    def find(self, output: Output) -> tuple[Tensor, Tensor, Tensor]:
        corners, probabilities, *_ = output
        scores, classes = probabilities.max(dim=1)
        return corners, scores, classes
