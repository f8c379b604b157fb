"""The best queries of a DETR-family detector, each under its likeliest class."""

from ovsgt.detection.detr import Detr, class_names
from ovsgt.detection.source import BoxSource, Found
from ovsgt.runtime.backbone import Output


class Source(BoxSource):
    backbone_type = Detr

    @property
    def classes(self) -> list[str]:
        return class_names(self.backbone.config)

    def find(self, output: Output) -> Found:
        corners, probabilities, *_ = output
        scores, classes = probabilities.max(dim=1)
        return corners, scores, classes
