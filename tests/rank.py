"""One rank of the runs in test_distributed.py."""

import os
import signal
import sys
from pathlib import Path

import torch
from torch.nn.parallel import DistributedDataParallel

from ovsgt.encoders.text import TextEmbeddings
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.runtime import files
from ovsgt.runtime.distributed import launch
from ovsgt.training import loop
from tests.helpers import Workspace
from tests.test_training import PLAIN, first_examples


def gradients(workspace, dist):
    objective, example = first_examples(workspace, {}, images=3, dist=dist)
    objective.network.namer.requires_grad_(False)
    module = DistributedDataParallel(objective) if dist.world_size > 1 else objective
    weights = torch.tensor(list(objective.weights.values()))
    loop.backward(module, example, weights, torch.GradScaler(enabled=False), "fp32", dist)
    return {name: p.grad for name, p in objective.named_parameters() if p.requires_grad}


def train(workspace, dist):
    """21 images in batches of 4 leave the second rank without an image in the last step."""
    overrides = {
        "train.batch_size": 4,
        "naming.batch_size": 4,
        "naming.width": 0,
        "naming.dropout": 0,
    }
    network, history = workspace.train(PLAIN | overrides, dist, keep=True)
    return network.namer.appearance.names.weight.data, history


def die(workspace, dist):
    if dist.rank == 1:
        loop.backward = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    train(workspace, dist)


if __name__ == "__main__":
    with launch("tests.rank") as dist:
        folder = Path(os.environ["FOLDER"])
        dataset = GraphDataset(folder)
        workspace = Workspace(dataset, files.load(folder / "text.h5", TextEmbeddings), folder)
        jobs = [getattr(sys.modules[__name__], job) for job in os.environ["JOBS"].split()]
        torch.save([job(workspace, dist) for job in jobs], folder / f"{dist.rank}.pt")
