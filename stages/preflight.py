"""Runs before any photo is read. It writes no output, and so is no dependency of any stage.

It finds a mistake that is meant for a later stage, which then costs seconds rather than hours.
"""

import torch

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.data import seen
from ovsgt.data.photo_list import PhotoList
from ovsgt.detection.source import DetectorParams
from ovsgt.detection.sources import load_source
from ovsgt.encoders.regions import load_encoders
from ovsgt.encoders.text import TextParams
from ovsgt.evaluation.calibration import CalibrateParams
from ovsgt.evaluation.run import EvaluateParams
from ovsgt.graphs.structure import GraphParams
from ovsgt.runtime import files, hub
from ovsgt.runtime.device import default_device
from ovsgt.training.leaks import training_marks
from ovsgt.training.run import hold_out, trained_predicates
from ovsgt.training.start import UNTRAINED, Commitments, starting_network
from stages.calibration import check_folders
from stages.common import ANNOTATIONS, PHOTOS, read_params
from stages.encode import chosen_encoders
from stages.train import read_recipe


def check(data: Annotations, photos: PhotoList, device: torch.device) -> None:
    graph, recipe = read_params(GraphParams, "graph"), read_recipe()
    train, text = recipe.train, read_params(TextParams, "text").model
    read_params(EvaluateParams, "evaluate")
    check_folders(read_params(CalibrateParams, "calibrate"))
    source = load_source(read_params(DetectorParams, "detector"), device)
    encoders = load_encoders(chosen_encoders(), device)
    trained_predicates(data, train)
    hub.locate(text)
    if train.init != UNTRAINED:
        ours = Commitments(
            recipe.model, graph, hub.Pretrained(model=text, revision=hub.revision(text))
        )
        starting_network(train.init, ours, hold_out(data.predicates, train))
    backbones = source.backbone, *(encoder.backbone for encoder in encoders)
    folders = [backbone.params.model for backbone in backbones]
    training_marks(data, seen.marks(data, photos.digests_of(data)), [train.init, *folders])


if __name__ == "__main__":
    with exit_on_error():
        check(files.load(ANNOTATIONS, Annotations), files.load(PHOTOS, PhotoList), default_device())
