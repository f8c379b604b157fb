"""Runs just before `detect`. It writes no output, and so is no dependency of that stage.

It fills the cache for `detect` and `encode` together, so that they share one pass over each photo.
"""

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.detection.source import DetectorParams
from ovsgt.encoders.regions import load_encoders
from ovsgt.encoders.run import share_passes
from ovsgt.runtime import files
from ovsgt.runtime.distributed import launch
from stages.common import ANNOTATIONS, read_params
from stages.detect import box_source
from stages.encode import chosen_encoders
from stages.photos import photo_passes
from stages.preflight import check

if __name__ == "__main__":
    with exit_on_error():
        detector, chosen = read_params(DetectorParams, "detector"), chosen_encoders()
        with launch("stages.share_passes") as dist:
            data, passes = files.load(ANNOTATIONS, Annotations), photo_passes(dist)
            check(data, passes.photos, dist.device)  # `box_head` may have had no cause to run.
            source = box_source(detector, dist.device)
            encoders = load_encoders(chosen, dist.device, source.backbone)
            dist.announce(detector.precision)
            share_passes(source, encoders, data, passes)
