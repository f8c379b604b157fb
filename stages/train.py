"""Graphs and text embeddings → a model folder."""

from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import torch

from ovsgt.core.errors import exit_on_error
from ovsgt.detection.store import TrainedHead
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.folder import save_network
from ovsgt.model.transformer import ModelParams
from ovsgt.project.curves import curves
from ovsgt.runtime import files
from ovsgt.runtime.distributed import launch
from ovsgt.training.losses import LossParams
from ovsgt.training.namer import NamingParams
from ovsgt.training.reuse import Namers
from ovsgt.training.run import Recipe, Trained, TrainParams, train
from stages.common import (
    ANNOTATIONS,
    BOX_HEAD,
    DATA,
    DETECTIONS,
    GRAPHS,
    METRICS,
    MODEL,
    PHOTOS,
    TEXT,
    cache,
    fingerprint,
    read_params,
    scratch,
)


def read_recipe() -> Recipe:
    return Recipe(
        model=read_params(ModelParams, "model"),
        naming=read_params(NamingParams, "naming"),
        loss=read_params(LossParams, "loss"),
        train=read_params(TrainParams, "train"),
    )


def save(trained: Trained, half: bool) -> None:
    save_network(trained.network, trained.trained_on, MODEL, half)
    table = pd.DataFrame(trained.history).round(4).to_csv(index=False, lineterminator="\n")
    files.write_text(METRICS / "training.csv", table)
    print(f"Kept epoch {trained.epoch}, the best on validation")


if __name__ == "__main__":
    # Denormal numbers build up in training, and make a CPU's step half as slow again.
    torch.set_flush_denormal(True)  # Before any thread starts, so that all inherit it.
    with exit_on_error():
        recipe = read_recipe()
        with launch("stages.train", spread=False) as dist:  # One GPU is mostly idle as it is.
            dist.announce(recipe.train.precision)
            dataset, text = GraphDataset(DATA), files.load(TEXT, TextEmbeddings)
            start = sorted(Path(recipe.train.init).glob("model.*"))
            parts = map(files.content_digest, (ANNOTATIONS, PHOTOS, DETECTIONS, GRAPHS))
            namers = Namers(cache(), files.digest([dataset.stored.digest, *parts]))
            key = fingerprint([recipe, namers.data], BOX_HEAD, TEXT, *start)
            live = curves() if dist.is_main else nullcontext()
            with scratch("train", key, dist.is_main) as folder, live as log:
                head = TrainedHead.load(BOX_HEAD)
                trained = train(
                    dataset, text, head, recipe, dist=dist, scratch=folder, log=log, namers=namers
                )
                if log:
                    log(trained.history)  # A run that resumed at its very end had no epoch.
                    save(trained, recipe.train.store_half)
