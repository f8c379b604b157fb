"""Photos and their annotated and detected boxes → a vector for each box."""

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.detection.source import DetectorParams
from ovsgt.detection.store import Detections
from ovsgt.encoders.regions import EncodeParams, load_encoders
from ovsgt.encoders.run import encode
from ovsgt.runtime import files
from ovsgt.runtime.distributed import launch
from stages.common import ANNOTATIONS, DETECTIONS, FEATURES, read_params
from stages.detect import photo_passes

if __name__ == "__main__":
    with exit_on_error():
        detector = read_params(DetectorParams, "detector")
        chosen = read_params(EncodeParams, "encode").backbones(detector)
        with launch("stages.encode") as dist:
            for precision in dict.fromkeys(settings.precision for _, settings in chosen):
                dist.announce(precision)
            inputs = files.load(ANNOTATIONS, Annotations), files.load(DETECTIONS, Detections)
            passes = photo_passes(dist)
            encode(load_encoders(chosen, dist.device), *inputs, passes, FEATURES)
            if dist.is_main:
                passes.cache.trim()
