"""Train a whole model: choose its words, fit the namer, then the graph transformer."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ovsgt import words
from ovsgt.corpus import Corpus
from ovsgt.errors import InputError, some
from ovsgt.evaluation.metrics import BEST, first_hits, image_weights
from ovsgt.evaluation.tasks import Predictor
from ovsgt.graphs.structure import GraphParams
from ovsgt.model.network import REFERENCE_PAIRS, Card, Network
from ovsgt.model.scoring import PredicateScorer, ScoringParams
from ovsgt.model.transformer import ModelParams
from ovsgt.params import Natural, Share, params
from ovsgt.scenes import TRAIN, VALIDATION
from ovsgt.text import TextEmbeddings
from ovsgt.training.examples import ExampleParams, RelationExamples
from ovsgt.training.loop import fit
from ovsgt.training.losses import LossParams
from ovsgt.training.naming import NamingParams, fit_namer, name_training_boxes
from ovsgt.training.objective import RelationObjective
from ovsgt.world import World, resolve

SUMMARY_IMAGES = 1000


@params
class TrainParams(ExampleParams):
    holdout: Share | list[str]
    holdout_seed: Natural
    tune_predicates: bool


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


def new_network(corpus: Corpus, text: TextEmbeddings, recipe: Recipe, world: World) -> Network:
    """An untrained network that knows only the words of the training split."""
    data = corpus.annotations
    split = data.take(data.split(TRAIN))
    held_out = hold_out(data.predicates, recipe.train)
    frequencies = np.bincount(split.relations[:, 1], minlength=len(data.predicates))
    frequencies[words.lookup(held_out, data.predicates)] = 0
    names, seen = np.unique(split.labels), np.flatnonzero(frequencies)
    if not len(seen):
        raise InputError("param train.holdout: every predicate of train is held out; keep some")
    card = Card(
        model=recipe.model,
        graph=GraphParams(**corpus.graphs.params),
        detector=corpus.detector,
        text=text.provenance,
        text_width=text.names.shape[1],
        names=[data.names[name] for name in names],
        predicates=[data.predicates[predicate] for predicate in seen],
        held_out=held_out,
        knows_photos=bool(corpus.has_photo[data.split(TRAIN)].any()),
        context_rounds=recipe.naming.context_rounds,
        has_relatedness=recipe.loss.relatedness > 0,
        temperature=recipe.loss.temperature,
        focal_temperature=recipe.loss.focal_temperature,
        precision=resolve(recipe.train.precision, world.device),
    )
    torch.manual_seed(recipe.train.seed)
    network = Network(card)
    network.names.copy_(torch.from_numpy(text.names[names]))
    network.predicates.copy_(torch.from_numpy(text.predicates[seen]))
    network.frequencies.copy_(torch.from_numpy(frequencies[seen]))
    network.tuning.requires_grad_(recipe.train.tune_predicates)
    return network.to(world.device)


@torch.no_grad()
def validation_recall(network: Network, corpus: Corpus, text: TextEmbeddings, world: World) -> float:
    """PredCls R@50 on the validation split, with only the trained predicates offered or counted."""
    data, seen = corpus.annotations, network.card.predicates
    scorer = PredicateScorer(network, seen, network.predicates, ScoringParams(balance=0, tde=False))
    predictor = Predictor(corpus, network, scorer, torch.from_numpy(text.names))
    totals = torch.zeros(2, device=world.device)
    for images in world.share(corpus.chunks(data.split(VALIDATION), world.device.type)):
        truth = data.take(images).with_vocabulary(data.names, seen)
        truth = truth.keep_relations(truth.relations[:, 1] >= 0)
        ranked = replace(predictor("predcls", images, per_pair=1).scenes, predicates=seen)
        counted = np.count_nonzero(np.diff(truth.relation_offsets))
        totals[0] += counted * image_weights(truth) @ (first_hits(truth, ranked)[:, BEST] < 50)
        totals[1] += counted
    recalled, images_counted = world.sum(totals).tolist()
    return recalled / max(images_counted, 1)


@torch.no_grad()
def summarise(network: Network, examples: RelationExamples) -> None:
    """Record what prediction needs of the training data: mean inputs, and a sample of pairs."""
    random, device = np.random.default_rng(0), network.device
    names = network.name_vectors(network.names)
    means, fused, objects = [], [], []
    images = random.permutation(examples.images)[:SUMMARY_IMAGES]
    for start in range(0, len(images), 32):
        example = examples.example(images[start : start + 32], random)
        batch, labels, chosen, targets = (part.to(device) for part in example)
        inputs = network.inputs(batch, names, labels)
        means.append(torch.cat([part.mean(dim=0) for part in inputs]))
        labelled = chosen[: len(targets)]
        fused.append(network.transformer(inputs, batch.subjects, batch.objects)[labelled])
        objects.append(labels[batch.objects[labelled]])
    network.input_means.copy_(torch.stack(means).nanmean(dim=0).nan_to_num())
    if pairs := sum(map(len, fused)):
        sample = np.resize(random.permutation(pairs), REFERENCE_PAIRS)
        network.reference.copy_(torch.cat(fused)[sample])
        network.reference_objects.copy_(torch.cat(objects)[sample])


def train(
    corpus: Corpus, text: TextEmbeddings, recipe: Recipe, *, world: World, scratch: Path
) -> tuple[Network, list[dict[str, float]]]:
    """The network of the best epoch on validation, and every epoch's figures."""
    network = new_network(corpus, text, recipe, world)
    if network.card.knows_photos:
        fit_namer(network, corpus, recipe.naming, recipe.train, world, scratch)
    network.namer.requires_grad_(False)
    named = name_training_boxes(network, corpus, world)

    held_out = text.predicates[words.lookup(network.card.held_out, corpus.annotations.predicates)]
    objective = RelationObjective(network, recipe.loss, torch.from_numpy(held_out).to(world.device))
    examples = RelationExamples(corpus, network.card, named, recipe.train, world)
    history = fit(
        objective,
        examples,
        scratch / "relations.pt",
        "Learning relations",
        lambda: validation_recall(network, corpus, text, world),
    )
    summarise(network, examples)
    return network, history
