"""Graphs and text embeddings → a model folder."""

from hashlib import sha256
from pathlib import Path

import pandas as pd

from ovsgt.core.errors import exit_on_error
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.network import Network
from ovsgt.model.transformer import ModelParams
from ovsgt.runtime import files
from ovsgt.runtime.distributed import launch
from ovsgt.training.loop import Fit
from ovsgt.training.losses import LossParams
from ovsgt.training.namer import NamingParams
from ovsgt.training.run import Recipe, TrainParams, train
from stages.common import (
    ANNOTATIONS,
    DETECTIONS,
    GRAPHS,
    METRICS,
    MODEL,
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


def save(network: Network, fit: Fit) -> None:
    network.save(MODEL)
    curves = pd.DataFrame(fit.history).round(4).to_csv(index=False, lineterminator="\n")
    files.write_text(METRICS / "training.csv", curves)
    print(f"Kept epoch {fit.best}, the best on validation")


if __name__ == "__main__":
    with exit_on_error():
        recipe = read_recipe()
        with launch("stages.train") as dist:
            dataset, text = (
                GraphDataset(ANNOTATIONS, DETECTIONS, GRAPHS),
                files.load(TEXT, TextEmbeddings),
            )
            # The features are too large to read for this, and change only with the scores.
            detections = dataset.detector, sha256(dataset.confidence.data).digest()
            start = sorted(Path(recipe.train.init).glob("model.*"))
            key = fingerprint([recipe, detections], ANNOTATIONS, GRAPHS, TEXT, *start)
            with scratch("train", key, dist.is_main) as folder:
                network, fit = train(dataset, text, recipe, dist=dist, scratch=folder)
                if dist.is_main:
                    save(network, fit)
