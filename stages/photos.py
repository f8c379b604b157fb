"""What the stages that read photos share."""

from pathlib import Path

from ovsgt.data.photo_list import PhotoList
from ovsgt.detection.passes import Passes
from ovsgt.runtime import files
from ovsgt.runtime.distributed import Distributed
from stages.common import PHOTOS, cache, section


def photo_passes(dist: Distributed) -> Passes:
    return Passes(files.load(PHOTOS, PhotoList), Path(section("data")["root"]), cache(), dist)
