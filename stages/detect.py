"""Photos → boxes."""

import torch

from ovsgt.core.errors import exit_on_error
from ovsgt.detection.joined import join
from ovsgt.detection.run import detect
from ovsgt.detection.source import BoxSource, DetectorParams
from ovsgt.detection.sources import load_source
from ovsgt.detection.store import TrainedHead
from ovsgt.runtime.distributed import launch
from stages.common import BOX_HEAD, DETECTIONS, read_params
from stages.photos import photo_passes


def box_source(params: DetectorParams, device: torch.device) -> BoxSource:
    return join(load_source(params, device), TrainedHead.load(BOX_HEAD))


if __name__ == "__main__":
    with exit_on_error():
        params = read_params(DetectorParams, "detector")
        with launch("stages.detect") as dist:
            dist.announce(params.precision)
            detect(box_source(params, dist.device), photo_passes(dist), DETECTIONS)
