"""Runs just before `detect`. It writes no output, and so is no dependency of that stage.

It finds a mistake that is meant for a later stage, which then costs seconds rather than hours. And
it fills the cache for `detect` and `encode` together, so that they share one pass over each photo.
"""

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.data import seen
from ovsgt.detection.source import DetectorParams
from ovsgt.detection.sources import load_source
from ovsgt.encoders.regions import EncodeParams, load_encoders
from ovsgt.encoders.run import share_passes
from ovsgt.encoders.text import TextParams
from ovsgt.evaluation.run import EvaluateParams
from ovsgt.graphs.structure import GraphParams
from ovsgt.runtime import files, hub
from ovsgt.runtime.distributed import launch
from ovsgt.training.leaks import training_marks
from ovsgt.training.run import hold_out, trained_predicates
from ovsgt.training.start import starting_network
from stages.common import ANNOTATIONS, read_params
from stages.detect import photo_passes
from stages.train import read_recipe

if __name__ == "__main__":
    with exit_on_error():
        read_params(GraphParams, "graph")
        read_params(EvaluateParams, "evaluate")
        data, train = files.load(ANNOTATIONS, Annotations), read_recipe().train
        trained_predicates(data, train)
        starting_network(train.init, hold_out(data.predicates, train))
        hub.locate(read_params(TextParams, "text").model)
        detector = read_params(DetectorParams, "detector")
        chosen = read_params(EncodeParams, "encode").backbones(detector)
        with launch("stages.preflight") as dist:
            passes, source = photo_passes(dist), load_source(detector, dist.device)
            folders = train.init, detector.model, *(settings.model for _, settings in chosen)
            training_marks(data, seen.marks(data, passes.photos.digests_of(data)), folders)
            dist.announce(detector.precision)
            share_passes(source, load_encoders(chosen, dist.device, source.backbone), data, passes)
