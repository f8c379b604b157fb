"""Photos and their annotated and detected boxes → a vector for each box."""

from dataclasses import fields

from ovsgt.core.errors import exit_on_error
from ovsgt.core.params import parse
from ovsgt.core.scenes import Annotations
from ovsgt.detection.source import DetectorParams
from ovsgt.detection.store import Detections
from ovsgt.encoders.regions import EncodeParams, load_encoders
from ovsgt.encoders.run import encode
from ovsgt.runtime import files
from ovsgt.runtime.backbone import BackboneParams
from ovsgt.runtime.distributed import launch
from stages.common import ANNOTATIONS, DETECTIONS, FEATURES, read_params, section
from stages.photos import photo_passes


def chosen_encoders() -> list[tuple[str, BackboneParams]]:
    vit = {field.name: section("box_head").get(field.name) for field in fields(BackboneParams)}
    return read_params(EncodeParams, "encode").backbones(
        detector=read_params(DetectorParams, "detector"),
        box_head=parse(BackboneParams, vit, "box_head"),
    )


if __name__ == "__main__":
    with exit_on_error():
        chosen = chosen_encoders()
        with launch("stages.encode") as dist:
            for precision in dict.fromkeys(settings.precision for _, settings in chosen):
                dist.announce(precision)
            inputs = files.load(ANNOTATIONS, Annotations), files.load(DETECTIONS, Detections)
            passes = photo_passes(dist)
            encode(load_encoders(chosen, dist.device), *inputs, passes, FEATURES)
            if dist.is_main:
                passes.cache.trim()
