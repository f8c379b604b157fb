"""The part of `evaluate` that gives a model's scores their meaning."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ovsgt.core import words
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TRAIN, VALIDATION
from ovsgt.data import seen
from ovsgt.data.word_lists import read_words
from ovsgt.decoding.params import DecodingParams
from ovsgt.decoding.repeats import exclusive_predicates
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.evaluation.calibration import IMAGES, CalibrateParams, Sample, calibrate
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.network import Network
from ovsgt.prediction.frozen import FrozenModels
from ovsgt.prediction.samples import read_split, samples
from ovsgt.prediction.vocabulary import Vocabulary
from stages.common import MODEL, cache, read_params

LISTS = "names.txt", "predicates.txt"


def check_folders(params: CalibrateParams) -> None:
    if params.root:
        read_split(Path(params.root), VALIDATION)
    for name in LISTS if params.words else ():
        read_words(Path(str(params.words), name))


def _own(network: Network, dataset: GraphDataset) -> Iterator[Sample]:
    """Some of the model's own validation images, those with a photo first."""
    images = np.random.default_rng(0).permutation(dataset.unseen(VALIDATION, seen.read(MODEL)))
    images = images[np.argsort(~dataset.has_photo[images], kind="stable")[:IMAGES]]
    sees = dataset.has_photo[images] & network.card.knows_photos
    for kind, detected in (images[sees], True), (images[~sees], False):
        for some in dataset.chunks(np.sort(kind), "cpu"):
            found = dataset.nodes(dataset.detected(some)) if detected else None
            yield Sample(dataset.annotations.take(some), dataset.nodes(some), found)


def _shown(folder: str | None, name: str, trained: list[str]) -> tuple[str, ...]:
    """The trained words of a list."""
    listed = read_words(Path(folder, name)) if folder else []
    shown = tuple(word for word in listed if word in trained)
    if listed and not shown:
        raise InputError(f"param calibrate.words: no word of {name} was trained; correct the list")
    return shown


def calibrated(
    network: Network, dataset: GraphDataset, text: TextEmbeddings, settings: DecodingParams
) -> DecodingParams:
    params, card, data = (
        read_params(CalibrateParams, "calibrate"),
        network.card,
        dataset.annotations,
    )
    train = data.take(data.split(TRAIN))
    settings = replace(
        settings,
        exclusive=tuple(p for p in exclusive_predicates(train) if p in card.predicates),
        shown_score=params.min_score,
        shown_object_score=params.min_object_score,
        shown_names=_shown(params.words, LISTS[0], card.names),
        shown_predicates=_shown(params.words, LISTS[1], card.predicates),
    )
    if not params.root:
        return calibrate(
            network,
            list(_own(network, dataset)),
            settings,
            lambda new: torch.from_numpy(text.names[words.lookup(new, data.names)]),
            lambda new: torch.from_numpy(text.predicates[words.lookup(new, data.predicates)]),
        )
    frozen = FrozenModels(MODEL, card, network.box_head, network.device, "auto", None)
    others = list(samples(Path(params.root), frozen, seen.read(MODEL), cache()))
    vocabulary = Vocabulary(network, MODEL, cache())
    return calibrate(network, others, settings, vocabulary.embed_names, vocabulary.embed_predicates)
