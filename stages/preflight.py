"""Runs just before `detect`. It writes no output, and so is no dependency of that stage.

It finds a mistake that is meant for a later stage, which then costs seconds rather than hours. And
it fills the cache for `detect` and `encode` together, so that they share one pass over each photo.
"""

import numpy as np

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.data import seen
from ovsgt.detection.source import BoxSource, DetectorParams
from ovsgt.detection.sources import load_source
from ovsgt.encoders.region import RegionEncoder
from ovsgt.encoders.regions import EncodeParams, load_encoders
from ovsgt.encoders.run import share_passes
from ovsgt.encoders.text import TextParams
from ovsgt.evaluation.run import EvaluateParams
from ovsgt.graphs.structure import GraphParams
from ovsgt.model.card import EncoderCard, Pretrained
from ovsgt.runtime import files, hub
from ovsgt.runtime.distributed import launch
from ovsgt.training.leaks import training_marks
from ovsgt.training.run import hold_out, trained_predicates
from ovsgt.training.start import UNTRAINED, Commitments, starting_network
from stages.common import ANNOTATIONS, read_params
from stages.detect import photo_passes
from stages.train import read_recipe


def check(
    data: Annotations, marks: np.ndarray, source: BoxSource, encoders: list[RegionEncoder]
) -> None:
    graph, recipe = read_params(GraphParams, "graph"), read_recipe()
    train, text = recipe.train, read_params(TextParams, "text").model
    read_params(EvaluateParams, "evaluate")
    trained_predicates(data, train)
    hub.locate(text)
    if train.init != UNTRAINED:
        cards = [EncoderCard(**encoder.provenance) for encoder in encoders]
        text_card = Pretrained(model=text, revision=hub.revision(text))
        ours = Commitments(recipe.model, graph, text_card, cards)
        starting_network(train.init, ours, hold_out(data.predicates, train))
    backbones = source.backbone, *(encoder.backbone for encoder in encoders)
    training_marks(data, marks, [train.init, *(backbone.params.model for backbone in backbones)])


if __name__ == "__main__":
    with exit_on_error():
        detector = read_params(DetectorParams, "detector")
        chosen = read_params(EncodeParams, "encode").backbones(detector)
        with launch("stages.preflight") as dist:
            data, passes = files.load(ANNOTATIONS, Annotations), photo_passes(dist)
            source = load_source(detector, dist.device)
            encoders = load_encoders(chosen, dist.device, source.backbone)
            check(data, seen.marks(data, passes.photos.digests_of(data)), source, encoders)
            dist.announce(detector.precision)
            share_passes(source, encoders, data, passes)
