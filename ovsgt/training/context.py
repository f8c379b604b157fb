"""Training the namer's context, on every training image, with a photo or without."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.core import words
from ovsgt.core.scenes import TRAIN
from ovsgt.graphs.batch import Batch
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.network import Network
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.examples import ExampleParams, augment
from ovsgt.training.loop import Examples, Objective


class ContextExamples(Examples):
    def __init__(
        self, dataset: GraphDataset, names: list[str], params: ExampleParams, dist: Distributed
    ) -> None:
        super().__init__(dataset.annotations.split(TRAIN), params, dist)
        self.dataset, self.params, self.steps = dataset, params, params.steps(len(self.images))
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
        logits = self.context(batch, beliefs, batch.confidence, self.context.meanings(self.names))
        return F.cross_entropy(logits, labels, reduction="sum")[None], logits.new_full(
            [1], len(labels)
        )
