"""Training the namer: its appearance on the photos, its context on all images."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

from ovsgt.core import ragged, words
from ovsgt.core.params import Count, Natural, params
from ovsgt.core.scenes import TRAIN
from ovsgt.evaluation.ceilings import covering
from ovsgt.graphs.batch import Batch
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.namer import Calibration, Evidence
from ovsgt.model.network import Network
from ovsgt.model.reader import HEADS
from ovsgt.model.unimp import gather
from ovsgt.runtime.device import autocast
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.context import ContextExamples, ContextObjective
from ovsgt.training.examples import ExampleParams, augment
from ovsgt.training.loop import Examples, Objective, ShortLoopParams, fit

SAMPLE = 500  # Photos. A mean, a spread or five fitted numbers need no more.
DECAY_STEPS = 1000  # `weight_decay` is for a run this long. A longer one forgets as much in all.
CAUTION = 5  # Holds the calibration near its start, where validation has few boxes or none.


@params
class NamingParams(ShortLoopParams):
    width: Annotated[Natural, Field(multiple_of=HEADS)]
    dropout: Annotated[float, Field(ge=0, lt=1)]
    context_rounds: Natural
    context_epochs: Count


class Truth(NamedTuple):
    """The M pairs of a node and an annotated box that it covers, if the namer knows its name."""

    nodes: Tensor  # [M]
    labels: Tensor  # [M]
    shares: Tensor  # [M] one over the number of the node's pairs
    real: Tensor  # [N] whether a node covers any annotated box

    def to(self, device: torch.device, non_blocking: bool = False) -> Truth:
        return Truth(*(tensor.to(device, non_blocking=non_blocking) for tensor in self))

    def naming_loss(self, logits: Tensor) -> Tensor:
        chosen = gather(logits, self.nodes)
        return (F.cross_entropy(chosen, self.labels, reduction="none") * self.shares).sum()


def labelled(dataset: GraphDataset, graphs: np.ndarray, names: list[str]) -> tuple[Batch, Truth]:
    """An annotated box stands for itself alone, and a detected one for all that it covers."""
    truth, nodes = dataset.annotations.take(dataset.image_of(graphs)), dataset.nodes(graphs)
    true, node = covering(truth, nodes.boxes, nodes.offsets)
    real = np.isin(np.arange(len(nodes.boxes)), node).astype(np.float32)
    labels = words.lookup(truth.names, names)[truth.labels[true]].astype(np.int64)
    detected = (graphs >= len(dataset.annotations))[ragged.owners(nodes.offsets)[node]]
    itself = ragged.positions(truth.box_offsets)[true] == ragged.positions(nodes.offsets)[node]
    kept = (detected | itself) & (labels >= 0)
    shares = 1 / np.bincount(node[kept])[node[kept]].astype(np.float32)
    return nodes.batch(), Truth(*map(torch.from_numpy, (node[kept], labels[kept], shares, real)))


class AppearanceExamples(Examples):
    """Each photo gives its annotated graph, and then each its detected graph."""

    def __init__(
        self,
        dataset: GraphDataset,
        network: Network,
        params: NamingParams,
        train: ExampleParams,
        dist: Distributed,
    ) -> None:
        images = dataset.annotations.photographed(TRAIN)
        super().__init__(images, params.loop(len(images), train.seed, train.precision), dist)
        decay = params.weight_decay * DECAY_STEPS / (self.steps * self.loop.epochs)
        self.loop = replace(self.loop, weight_decay=decay)
        self.dataset, self.names, self.train = dataset, network.card.names, train
        self.dropout, self.width = params.dropout, len(network.namer.appearance.mean)

    def example(
        self, images: np.ndarray, random: np.random.Generator
    ) -> tuple[Batch, Truth, Tensor]:
        """The batch, its truth, and the scale [G, ·] of each feature after dropout."""
        graphs = np.concatenate([images, self.dataset.detected(images)])
        batch, truth = labelled(self.dataset, graphs, self.names)
        batch = augment(batch, random.random(len(graphs)) < self.train.flip, self.train, random)
        kept = random.random((len(graphs), self.width), np.float32) >= self.dropout
        return batch, truth, torch.from_numpy(kept) / (1 - self.dropout)


class SharedWeights(nn.Module):
    """Adds a map of each name's text to its own weights, so that "zebra" learns from "horse"."""

    def __init__(self, names: Tensor, width: int) -> None:
        super().__init__()
        self.names, self.project = names, nn.Linear(names.shape[1], width, bias=False)

    def forward(self, own: Tensor) -> Tensor:
        with autocast("fp32", own.device):
            return own + self.project(self.names)


class AppearanceObjective(Objective):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.appearance, self.visual = network.namer.appearance, network.visual
        self.names, self.prior = network.name_vectors(network.names), network.namer.prior
        self.weights = {"names": 1.0, "objectness": 1.0}

    def forward(self, batch: Batch, truth: Truth, kept: Tensor) -> tuple[Tensor, Tensor]:
        kept = kept.repeat_interleave(batch.offsets.diff(), dim=0, output_size=len(batch.boxes))
        evidence = self.appearance(batch, self.visual(batch.features), self.names, kept)
        nodes = torch.arange(len(batch.boxes), device=kept.device)
        detected = (nodes >= batch.offsets[len(batch.offsets) // 2]).float()
        objectness = F.binary_cross_entropy_with_logits(
            evidence.objectness, truth.real, detected, reduction="sum"
        )
        sums = truth.naming_loss(evidence.likelihood + self.prior), objectness
        return torch.stack(sums), torch.stack([truth.shares.sum(), detected.sum()])


def _sample(images: np.ndarray) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(images)[:SAMPLE])


@torch.no_grad()
def _measure(network: Network, dataset: GraphDataset) -> None:
    """Record how common each name is, and the features' means and spreads."""
    data, appearance = dataset.annotations, network.namer.appearance
    labels = words.lookup(data.names, network.card.names)[data.take(data.split(TRAIN)).labels]
    network.namer.prior.copy_(torch.from_numpy(np.log(np.bincount(labels) / len(labels))))
    rows = dataset.features(_sample(data.photographed(TRAIN)))
    spread, mean = torch.std_mean(network.visual(torch.from_numpy(rows)), dim=0, correction=0)
    appearance.mean.copy_(mean)
    appearance.spread.copy_(spread.clamp(min=spread.mean()) + 1e-3)
    appearance.text.fill_(0.5)


def calibrate(network: Network, dataset: GraphDataset, images: np.ndarray) -> None:
    """Make the namer's probabilities as likely as can be on some photos that it has not seen."""
    namer, names = network.namer, network.name_vectors(network.names)
    terms: list[Callable[[Calibration], Tensor]] = []

    def naming(batch: Batch, truth: Truth, evidence: Evidence) -> None:
        real = torch.ones_like(batch.confidence)
        terms.append(lambda c: truth.naming_loss(namer.logits(batch, evidence, real, names, c)))
        terms.append(lambda c: truth.naming_loss(namer.text_logits(evidence, names, c)))

    def objectness(_: Batch, truth: Truth, evidence: Evidence) -> None:
        entropy = nn.BCEWithLogitsLoss(reduction="sum")
        terms.append(lambda c: entropy(namer.real(evidence, c), truth.real))

    for kind, add in (images, naming), (dataset.detected(images), objectness):
        for graphs in dataset.chunks(kind, network.device.type):
            batch, truth = labelled(dataset, graphs, network.card.names)
            batch, truth = batch.to(network.device), truth.to(network.device)
            add(batch, truth, namer.appearance(batch, network.visual(batch.features), names))

    values = namer.calibration.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([values], max_iter=15, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = CAUTION * (values - namer.calibration).square().sum()
        total = total + sum(term(Calibration(*values)) for term in terms)
        total.backward()
        return total.detach()

    optimiser.step(loss)
    namer.calibration.copy_(values.detach())


def fit_namer(
    network: Network,
    dataset: GraphDataset,
    validation: np.ndarray,
    params: NamingParams,
    train: ExampleParams,
    dist: Distributed,
    scratch: Path,
) -> None:
    _measure(network, dataset)
    examples = AppearanceExamples(dataset, network, params, train, dist)
    objective, layer = AppearanceObjective(network), network.namer.appearance.names
    shared = SharedWeights(objective.names, layer.in_features).to(network.device)
    parametrize.register_parametrization(layer, "weight", shared)
    fit(objective, examples, scratch / "appearance.pt", "Learning names")
    parametrize.remove_parametrizations(layer, "weight")  # The sum stays, as a plain weight.
    if params.context_rounds:
        loop = replace(train, epochs=params.context_epochs)
        scenes = ContextExamples(dataset, network.card.names, loop, dist)
        fit(ContextObjective(network), scenes, scratch / "context.pt", "Learning context")
    network.namer.requires_grad_(False)
    calibrate(network, dataset, _sample(validation[dataset.has_photo[validation]]))
