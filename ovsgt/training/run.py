"""Train a whole model: choose its words, fit the namer, then the graph transformer."""

from copy import copy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ovsgt.core import words
from ovsgt.core.errors import InputError, some
from ovsgt.core.params import Natural, Share, params
from ovsgt.core.scenes import TRAIN, VALIDATION, Annotations
from ovsgt.detection.head import HeadCard
from ovsgt.detection.store import TrainedHead
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.graphs.choice import ChoiceParams
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.graphs.structure import GraphParams
from ovsgt.model.card import Card, DetectorCard, EncoderCard, TextCard
from ovsgt.model.network import Network
from ovsgt.model.transformer import ModelParams
from ovsgt.runtime.device import resolve
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.chosen import training_graphs
from ovsgt.training.examples import ExampleParams, RelationExamples
from ovsgt.training.leaks import training_marks
from ovsgt.training.loop import Log, fit
from ovsgt.training.losses import LossParams
from ovsgt.training.namer import NamingParams, fit_namer
from ovsgt.training.objective import RelationObjective
from ovsgt.training.reuse import Namers
from ovsgt.training.start import start_from, with_kept_words
from ovsgt.training.validation import validation_recall

SUMMARY_IMAGES = 1000


@params
class TrainParams(ExampleParams):
    chosen_graphs: bool
    holdout: Share | list[str]
    holdout_seed: Natural
    tune_predicates: bool
    init: str
    store_half: bool
    compile: bool


@params
class Recipe:
    """The sections of `params.yaml` that training reads."""

    model: ModelParams
    naming: NamingParams
    loss: LossParams
    train: TrainParams


def hold_out(predicates: list[str], params: TrainParams) -> list[str]:
    """The predicates that training may not see (§3.2): those listed, or a random share."""
    if isinstance(params.holdout, list):
        listed = words.vocabulary(params.holdout, "train.holdout")
        if unknown := [word for word in listed if word not in predicates]:
            raise InputError(f"param train.holdout: the data has no {some(unknown)}; remove it")
        return sorted(listed)
    order = np.random.default_rng(params.holdout_seed).permutation(len(predicates))
    return sorted(predicates[p] for p in order[: round(params.holdout * len(predicates))])


def trained_predicates(data: Annotations, params: TrainParams) -> tuple[np.ndarray, np.ndarray]:
    """The predicates [K] that occur in train and are not held out, and their counts f_j [K]."""
    used, counts = np.unique(data.take(data.split(TRAIN)).relations[:, 1], return_counts=True)
    seen = ~np.isin(used, words.lookup(hold_out(data.predicates, params), data.predicates))
    if not seen.any():
        raise InputError("param train.holdout: every predicate of train is held out; keep some")
    return used[seen], counts[seen]


def _text_columns(encoders: list[EncoderCard], text: TextEmbeddings) -> int | None:
    """Where the features begin of an encoder that is the text model's own image tower."""
    start = 0
    for encoder in encoders:
        if encoder.revision == text.provenance["revision"]:
            return start
        start += sum(block.width for block in encoder.storage)
    return None


def new_network(
    dataset: GraphDataset,
    text: TextEmbeddings,
    head: TrainedHead,
    recipe: Recipe,
    dist: Distributed,
) -> Network:
    """A network that knows only the words of the training split. Only its box head is trained."""
    data = dataset.annotations
    split = data.take(data.split(TRAIN))
    names, (seen, frequencies) = np.unique(split.labels), trained_predicates(data, recipe.train)
    split = split.with_vocabulary(
        [data.names[n] for n in names], [data.predicates[p] for p in seen]
    )
    triples = split.keep_relations(split.relations[:, 1] >= 0).counted_triples()
    encoders = [EncoderCard(**encoder) for encoder in dataset.stored.encoders]
    card = Card(
        model=recipe.model,
        graph=GraphParams(**dataset.graphs.params),
        detector=DetectorCard(**dataset.source) if "model" in dataset.source else None,
        box_head=HeadCard(**head.card) if head.card else None,
        encoders=encoders,
        text=TextCard(**text.provenance),
        text_width=text.names.shape[1],
        names=split.names,
        predicates=split.predicates,
        triples=len(triples),
        held_out=hold_out(data.predicates, recipe.train),
        knows_photos=bool(len(data.photographed(TRAIN))),
        namer_width=recipe.naming.width,
        text_columns=_text_columns(encoders, text),
        context_rounds=recipe.naming.context_rounds,
        has_relatedness=recipe.loss.relatedness > 0,
        temperature=recipe.loss.temperature,
        focal_temperature=recipe.loss.focal_temperature,
        precision=resolve(recipe.train.precision, dist.device),
    )
    torch.manual_seed(recipe.train.seed)
    network = Network(card)
    network.names.copy_(torch.from_numpy(text.names[names]))
    network.predicates.copy_(torch.from_numpy(text.predicates[seen]))
    network.centres.copy_(torch.stack([network.names.mean(dim=0), network.predicates.mean(dim=0)]))
    network.frequencies.copy_(torch.from_numpy(frequencies))
    network.triples.copy_(torch.from_numpy(triples))
    network.tuning.requires_grad_(recipe.train.tune_predicates)
    if network.box_head:
        network.box_head.load(head.weights)
    start_from(network, recipe.train.init)
    return network.to(dist.device)


@torch.no_grad()
def summarise(network: Network, examples: RelationExamples) -> None:
    """Record the mean inputs, which TDE needs. As at test time, no photo is hidden."""
    examples = copy(examples)
    examples.params = replace(examples.params, hide_features=0)
    random, device = np.random.default_rng(0), network.device
    names = network.name_vectors(network.names)
    means = []
    images = random.permutation(examples.images)[:SUMMARY_IMAGES]
    for start in range(0, len(images), 32):
        batch, labels, *_ = examples.example(images[start : start + 32], random)
        inputs = network.inputs(batch.to(device), names, labels.to(device))
        means.append(torch.cat([part.mean(dim=0) for part in inputs]))
    network.input_means.copy_(torch.stack(means).nanmean(dim=0).nan_to_num())


def _record(
    data: Annotations, recipe: Recipe, validation: np.ndarray, best: dict[str, float]
) -> dict[str, Any]:
    """What the card says of the training. Of a folder, only its name is given."""
    train, sections = data.split(TRAIN), {"data": data.params} | asdict(recipe)
    if Path(recipe.train.init).is_absolute():
        sections["train"]["init"] = Path(recipe.train.init).name
    return {
        "data": data.params.get("root"),
        "images": len(train),
        "photos": int(data.has_photo[train].sum()),
        "seed": recipe.train.seed,
        "epoch": best["epoch"],
        "validation": {"images": len(validation), "R@50 + mR@50": round(best["validation"], 4)},
        "params": sections,
    }


@dataclass(frozen=True)
class Trained:
    network: Network
    history: list[dict[str, float]]  # Each epoch's figures.
    epoch: int  # The one that was kept.
    trained_on: np.ndarray  # The marks of the images that any of its weights have learnt from.


def train(
    dataset: GraphDataset,
    text: TextEmbeddings,
    head: TrainedHead,
    recipe: Recipe,
    *,
    dist: Distributed,
    scratch: Path,
    log: Log | None = None,
    namers: Namers | None = None,
) -> Trained:
    data, network = dataset.annotations, new_network(dataset, text, head, recipe, dist)
    folders = recipe.train.init, *(part.model for part in network.card.pretrained)
    trained_on = training_marks(data, dataset.marks, folders)
    validation = dataset.unseen(VALIDATION, trained_on)
    if network.card.knows_photos:
        learn = namers.fit if namers else fit_namer
        learn(network, dataset, validation, recipe.naming, recipe.train, dist, scratch)
    network.namer.requires_grad_(False)
    choice = ChoiceParams() if recipe.train.chosen_graphs else None
    graphs, named = training_graphs(network, dataset, choice, dist)

    held_out = text.predicates[words.lookup(network.card.held_out, data.predicates)]
    objective = RelationObjective(
        network, recipe.loss, torch.from_numpy(held_out).to(dist.device), recipe.train.compile
    )
    examples = RelationExamples(graphs, network.card, named, recipe.train, dist)
    history, best = fit(
        objective,
        examples,
        scratch / "relations.pt",
        "Learning relations",
        lambda: validation_recall(network, dataset, text.names, validation, dist),
        log,
    )
    summarise(network, examples)
    network.card = replace(
        network.card, training=_record(data, recipe, validation, history[best - 1])
    )
    return Trained(with_kept_words(network, recipe.train.init), history, best, trained_on)
