"""Graphs and text embeddings → a model folder."""

from pathlib import Path

import pandas as pd
import torch

from ovsgt.core.errors import exit_on_error
from ovsgt.detection.store import TrainedHead
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.folder import save_network
from ovsgt.model.transformer import ModelParams
from ovsgt.runtime import files
from ovsgt.runtime.distributed import launch
from ovsgt.training.losses import LossParams
from ovsgt.training.namer import NamingParams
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
    curves = pd.DataFrame(trained.history).round(4).to_csv(index=False, lineterminator="\n")
    files.write_text(METRICS / "training.csv", curves)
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
            inputs = ANNOTATIONS, PHOTOS, BOX_HEAD, DETECTIONS, GRAPHS, TEXT, *start
            key = fingerprint([recipe, dataset.stored.digest], *inputs)
            with scratch("train", key, dist.is_main) as folder:
                head = TrainedHead.load(BOX_HEAD)
                trained = train(dataset, text, head, recipe, dist=dist, scratch=folder)
                if dist.is_main:
                    save(trained, recipe.train.store_half)
