"""Photos → boxes."""

from pathlib import Path

from ovsgt.core.errors import exit_on_error
from ovsgt.data.photo_list import PhotoList
from ovsgt.detection.passes import Passes
from ovsgt.detection.run import detect
from ovsgt.detection.source import DetectorParams
from ovsgt.detection.sources import load_source
from ovsgt.runtime import files
from ovsgt.runtime.distributed import Distributed, launch
from stages.common import DETECTIONS, PHOTOS, cache, read_params, section


def photo_passes(dist: Distributed) -> Passes:
    return Passes(files.load(PHOTOS, PhotoList), Path(section("data")["root"]), cache(), dist)


if __name__ == "__main__":
    with exit_on_error():
        params = read_params(DetectorParams, "detector")
        with launch("stages.detect") as dist:
            dist.announce(params.precision)
            detect(load_source(params, dist.device), photo_passes(dist), DETECTIONS)
