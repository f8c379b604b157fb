"""One rank of the runs in test_distributed.py."""

import os
import signal
import sys
from pathlib import Path

import torch
from torch.nn.parallel import DistributedDataParallel

from ovsgt.encoders.text import TextEmbeddings
from ovsgt.graphs.dataset import Corpus
from ovsgt.runtime import files
from ovsgt.runtime.distributed import launch
from ovsgt.training import loop
from tests.helpers import Workspace
from tests.test_training import PLAIN, first_examples


def gradients(workspace, world):
    objective, example = first_examples(workspace, {}, images=3, world=world)
    objective.network.namer.requires_grad_(False)
    module = DistributedDataParallel(objective) if world.size > 1 else objective
    weights = torch.tensor(list(objective.weights.values()))
    loop.backward(module, example, weights, torch.GradScaler(enabled=False), "fp32", world)
    return {name: p.grad for name, p in objective.named_parameters() if p.requires_grad}


def train(workspace, world):
    """21 images in batches of 4 leave the second rank without an image in the last step."""
    network, history = workspace.train(PLAIN | {"train.batch_size": 4}, world, keep=True)
    return network.namer.appearance.weight.data, history


def die(workspace, world):
    if world.rank == 1:
        loop.backward = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    train(workspace, world)


if __name__ == "__main__":
    with launch("tests.rank") as world:
        folder = Path(os.environ["FOLDER"])
        corpus = Corpus(
            *(folder / f"{name}.h5" for name in ("annotations", "detections", "graphs"))
        )
        workspace = Workspace(corpus, files.load(folder / "text.h5", TextEmbeddings), folder)
        jobs = [getattr(sys.modules[__name__], job) for job in os.environ["JOBS"].split()]
        torch.save([job(workspace, world) for job in jobs], folder / f"{world.rank}.pt")
