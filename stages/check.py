"""Runs just before `detect`, so that a mistake meant for a later stage costs seconds, not hours.

It writes nothing, and so is no dependency of that stage.
"""

from pathlib import Path

import torch

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.encoders.text import TextParams
from ovsgt.evaluation.run import EvaluateParams
from ovsgt.graphs.structure import GraphParams
from ovsgt.model.network import Network
from ovsgt.runtime import files, hub
from ovsgt.training.run import trained_predicates
from ovsgt.training.start import UNTRAINED
from stages.common import ANNOTATIONS, read_params
from stages.train import read_recipe

if __name__ == "__main__":
    with exit_on_error():
        read_params(GraphParams, "graph")
        read_params(EvaluateParams, "evaluate")
        train = read_recipe().train
        trained_predicates(files.load(ANNOTATIONS, Annotations), train)
        if train.init != UNTRAINED:
            Network.load(Path(train.init), torch.device("cpu"))
        hub.revision(read_params(TextParams, "text").model)
