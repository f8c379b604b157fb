"""Fitting the namer: its appearance model in closed form, and its context by gradient descent."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.core import words
from ovsgt.core.params import Count, Natural, Positive, params
from ovsgt.core.scenes import TRAIN, VALIDATION
from ovsgt.evaluation.ceilings import covering
from ovsgt.graphs.batch import Batch
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.namer import cues
from ovsgt.model.network import Network
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.examples import ExampleParams, augment
from ovsgt.training.loop import Examples, Objective, fit

MAX_PHOTOS = 10_000  # The means and the covariance have settled long before.
MAX_VALIDATION_PHOTOS = 500
MAX_OBJECTNESS_PHOTOS = 600
OBJECTNESS_DECAY = 2000  # The ridge penalty on each visual feature, at unit variance.


@params
class NamingParams:
    shrinkage: Positive
    context_rounds: Natural
    context_epochs: Count


def _labelled_features(
    dataset: GraphDataset, network: Network, images: np.ndarray
) -> Iterator[tuple[Tensor, Tensor]]:
    """Features and names of the images' annotated boxes."""
    indices = np.append(words.lookup(dataset.annotations.names, network.card.names), -1)
    for start in range(0, len(images), 100):
        graphs = images[start : start + 100]
        labels = indices[dataset.true_labels(graphs)]
        rows = torch.from_numpy(dataset.features(graphs)[labels >= 0]).to(network.device)
        yield network.visual(rows), torch.from_numpy(labels[labels >= 0]).to(network.device)


def _photos(dataset: GraphDataset, split: int, most: int) -> np.ndarray:
    images = np.flatnonzero(dataset.has_photo & (dataset.annotations.splits == split))
    return np.sort(np.random.default_rng(0).permutation(images)[:most])


@torch.no_grad()
def fit_appearance(
    network: Network, dataset: GraphDataset, params: NamingParams, dist: Distributed
) -> None:
    """Linear discriminant analysis: a Gaussian for each name, with one shared covariance.

    The covariance is shrunk towards a diagonal as if by `shrinkage` more boxes, and the
    likelihoods are tempered to fit the validation photos.
    """
    head, device = network.namer.appearance, network.device
    names, width = head.weight.shape
    counts, sums = torch.zeros(names, 1, device=device), torch.zeros(names, width, device=device)
    products = torch.zeros(width, width, device=device)
    for x, labels in _labelled_features(
        dataset, network, dist.share(_photos(dataset, TRAIN, MAX_PHOTOS))
    ):
        counts[:, 0] += labels.bincount(minlength=names)
        sums.index_add_(0, labels, x)
        products.addmm_(x.T, x)
    counts, sums, products = (dist.sum(x).cpu().double() for x in (counts, sums, products))

    total = counts.sum().clamp(min=1)
    centre = sums.sum(dim=0) / total
    within = (products - sums.T @ (sums / counts.clamp(min=1))) / total
    parts = [width for block in network.card.storage for width in block.parts]
    variances = (products.diagonal() / total - centre**2).split(parts)
    ridge = torch.cat([part.mean().expand_as(part) for part in variances]) + 1e-7
    means = (sums - counts * centre) / (counts + 2)  # A rare name's mean stays near the centre.
    weight = torch.linalg.solve(
        within + (ridge * (params.shrinkage / total + 0.01)).diag(), means.T
    ).T
    head.weight.copy_(weight)
    head.bias.copy_(-(weight * (means / 2 + centre)).sum(dim=1))
    network.namer.prior.copy_((counts[:, 0] + 0.1).log())

    scales = torch.logspace(-2, 1.5, 36)  # Few boxes mean much shrinkage, and so a large scale.
    losses = 1e-6 * (scales - 0.2).abs()  # What holds if there are no validation photos.
    for x, labels in _labelled_features(
        dataset, network, _photos(dataset, VALIDATION, MAX_VALIDATION_PHOTOS)
    ):
        likelihood = head(x)
        for n, scale in enumerate(scales.tolist()):
            losses[n] += F.cross_entropy(
                scale * likelihood + network.namer.prior, labels, reduction="sum"
            ).cpu()
    for tensor in head.parameters():
        tensor.mul_(scales[losses.argmin()].item())


def fit_objectness(network: Network, dataset: GraphDataset) -> None:
    """Logistic regression for whether a detection covers any annotated box."""
    images = _photos(dataset, TRAIN, MAX_OBJECTNESS_PHOTOS)
    truth, nodes = dataset.annotations.take(images), dataset.nodes(dataset.detected(images))
    batch = nodes.batch().to(network.device)
    y = torch.zeros_like(batch.confidence)
    y[covering(truth, nodes.boxes, nodes.offsets)[1]] = 1
    x = torch.cat([network.visual(batch.features), cues(batch)], dim=1)
    mean, spread = x.mean(dim=0), x.std(dim=0, correction=0) + 0.02
    spread[: network.namer.appearance.in_features] *= OBJECTNESS_DECAY**0.5
    x.sub_(mean).div_(spread)

    weight, bias = (x.new_zeros(size, requires_grad=True) for size in (x.shape[1], 1))
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = F.binary_cross_entropy_with_logits(x @ weight + bias, y, reduction="sum")
        total = total + (weight @ weight + bias @ bias) / 2
        total.backward()
        return total.detach()

    optimiser.step(loss)
    with torch.no_grad():
        network.namer.objectness.weight.copy_(weight / spread)
        network.namer.objectness.bias.copy_(bias - weight @ (mean / spread))


class ContextExamples(Examples):
    def __init__(
        self, dataset: GraphDataset, names: list[str], params: ExampleParams, dist: Distributed
    ) -> None:
        super().__init__(dataset.annotations.split(TRAIN), params, dist)
        self.dataset, self.params = dataset, params
        self.indices = words.lookup(dataset.annotations.names, names).astype(np.int64)

    def example(self, images: np.ndarray, random: np.random.Generator) -> tuple[Batch, Tensor]:
        flipped = random.random(len(images)) < self.params.flip
        batch = augment(
            self.dataset.nodes(images, hidden=True).batch(), flipped, self.params, random
        )
        return batch, torch.from_numpy(self.indices[self.dataset.true_labels(images)])


class ContextObjective(Objective):
    """Guess each annotated box's name from its neighbours' names."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.context, self.names = network.namer.context, network.name_vectors(network.names)
        self.weights = {"names": 1.0}

    def forward(self, batch: Batch, labels: Tensor) -> tuple[Tensor, Tensor]:
        beliefs = self.names.new_zeros(len(labels), len(self.names)).scatter_(1, labels[:, None], 1)
        logits = self.context(batch, beliefs, batch.confidence, self.names)
        return F.cross_entropy(logits, labels, reduction="sum")[None], logits.new_full(
            [1], len(labels)
        )


def fit_namer(
    network: Network,
    dataset: GraphDataset,
    params: NamingParams,
    train: ExampleParams,
    dist: Distributed,
    scratch: Path,
) -> None:
    fit_appearance(network, dataset, params, dist)
    fit_objectness(network, dataset)
    if params.context_rounds:
        loop = replace(train, epochs=params.context_epochs)
        examples = ContextExamples(dataset, network.card.names, loop, dist)
        fit(ContextObjective(network), examples, scratch / "context.pt", "Learning names")


@torch.no_grad()
def name_training_boxes(network: Network, dataset: GraphDataset, dist: Distributed) -> np.ndarray:
    """The namer's name for each node of the data set that is in a training photo, else -1."""
    images = _photos(dataset, TRAIN, len(dataset.annotations))
    chunks = [
        c
        for kind in (images, dataset.detected(images))
        for c in dataset.chunks(kind, dist.device.type)
    ]
    named = torch.zeros(len(dataset.boxes), dtype=torch.int32, device=dist.device)
    for graphs in dist.progress(dist.share(chunks), "Naming boxes"):
        batch = dataset.nodes(graphs).batch().to(dist.device)
        beliefs = network.name(batch, detected=graphs[0] >= len(dataset.annotations))
        named[dataset.rows(graphs)[0]] = beliefs.argmax(dim=1).int() + 1
    return dist.sum(named).cpu().numpy() - 1
