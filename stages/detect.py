"""Photos → detected boxes, and the features of detected and annotated boxes."""

from pathlib import Path

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.detection.detr import DetectorParams
from ovsgt.detection.run import detect
from ovsgt.runtime import files
from ovsgt.runtime.distributed import launch
from stages.common import (
    ANNOTATIONS,
    DETECTIONS,
    fingerprint,
    read_params,
    scratch,
    section,
)

if __name__ == "__main__":
    with exit_on_error():
        params, root = read_params(DetectorParams, "detector"), Path(section("data")["root"])
        with launch("stages.detect") as dist:
            annotations = files.load(ANNOTATIONS, Annotations)
            photos = [files.stamp(root / photo) for photo in annotations.photos if photo]
            key = fingerprint([params, photos], ANNOTATIONS)
            with scratch("detect", key, dist.is_main) as folder:
                detect(annotations, root, params, DETECTIONS, dist=dist, scratch=folder)
