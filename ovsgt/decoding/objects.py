"""From boxes and the namer's beliefs to named objects."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.graphs.batch import Batch, Nodes
from ovsgt.graphs.choice import ChoiceParams, choose
from ovsgt.model.network import Network


@dataclass(frozen=True)
class Names:
    """The words that objects may bear: the network's own, then any others."""

    words: list[str]
    vectors: Tensor  # [·, T]
    offered: Tensor  # [·] whether the namer may give each

    @staticmethod
    def of(
        network: Network, others: Sequence[str], embeddings: Tensor, offered: Collection[str]
    ) -> "Names":
        """`embeddings` [·, T] are those of the `others`, which the network does not know."""
        every = torch.cat([network.names, embeddings.to(network.device)])
        words, wanted = [*network.card.names, *others], set(offered)
        chosen = torch.tensor([word in wanted for word in words], device=network.device)
        return Names(words, network.name_vectors(every), chosen)

    def beliefs(self, network: Network, batch: Batch, detected: bool) -> Tensor:
        """p [N, ·] of each word. A trained name competes even if it is not offered."""
        competing = self.offered.clone()
        competing[: len(network.names)] = True
        beliefs = self.vectors.new_zeros(len(batch.boxes), len(self.words))
        beliefs[:, competing] = network.name(batch, detected, self.vectors[competing])
        return beliefs


@dataclass(frozen=True)
class Objects:
    """Named boxes, ready to be related."""

    nodes: Nodes
    batch: Batch
    labels: Tensor  # [N] indices into the network's names, or beyond them for other names
    scores: Tensor  # [N]


def given_objects(
    network: Network, nodes: Nodes, labels: np.ndarray, names: Names, worth: Tensor
) -> Objects:
    """Given boxes, with `labels` [N]. The namer names those whose label is -1.

    In that choice, a trained name's probability counts by its `worth` [V].
    """
    batch = nodes.batch().to(network.device)
    indices = torch.from_numpy(labels).to(network.device).long()
    scores = torch.ones_like(batch.confidence)
    if (labels < 0).any():
        beliefs = names.beliefs(network, batch, detected=False)
        worth = F.pad(worth, (0, len(names.words) - len(worth)), value=1)
        named = (beliefs * worth).where(names.offered, -1).argmax(dim=1)
        scores = torch.where(indices < 0, beliefs.gather(1, named[:, None])[:, 0], scores)
        indices = torch.where(indices < 0, named, indices)
    return Objects(nodes, batch, indices, scores)


def detected_objects(
    network: Network, nodes: Nodes, classes: np.ndarray, names: Names, params: ChoiceParams
) -> Objects:
    """`classes` [N] are the box source's own words, as indices into the `names`, or -1."""
    device = network.device
    beliefs = names.beliefs(network, nodes.batch().to(device), detected=True).cpu()
    chosen = choose(nodes, beliefs, classes, params, network.card.graph, names.offered.cpu())
    batch = chosen.nodes.batch().to(device)
    return Objects(chosen.nodes, batch, chosen.labels.to(device), chosen.scores.to(device))
