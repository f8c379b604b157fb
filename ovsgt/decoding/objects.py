"""From boxes and the namer's beliefs to named objects."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ovsgt.decoding.joint_names import choose_names
from ovsgt.decoding.scores import PredicateScorer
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
    ) -> Names:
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
    network: Network,
    nodes: Nodes,
    labels: np.ndarray,
    names: Names,
    scorer: PredicateScorer | None = None,
) -> Objects:
    """Given boxes, with `labels` [N]. The namer names those whose label is -1.

    Each gets its likeliest name, or with a `scorer` the one that is best for its relations.
    """
    batch = nodes.batch().to(network.device)
    indices = torch.from_numpy(labels).to(network.device).long()
    if (labels >= 0).all():
        return Objects(nodes, batch, indices, torch.ones_like(batch.confidence))
    beliefs = names.beliefs(network, batch, detected=False).where(names.offered, -1)
    known = indices[:, None] == torch.arange(len(names.words), device=network.device)
    beliefs = beliefs.where(indices[:, None] < 0, 2.0 * known - 1)
    named = choose_names(scorer, nodes, beliefs, names.vectors) if scorer else beliefs.argmax(dim=1)
    return Objects(nodes, batch, named, beliefs.gather(1, named[:, None])[:, 0])


def detected_objects(
    network: Network, nodes: Nodes, classes: np.ndarray, names: Names, params: ChoiceParams
) -> Objects:
    """`classes` [N] are the box source's own words, as indices into the `names`, or -1."""
    device = network.device
    beliefs = names.beliefs(network, nodes.batch().to(device), detected=True).cpu()
    chosen = choose(nodes, beliefs, classes, params, network.card.graph, names.offered.cpu())
    batch = chosen.nodes.batch().to(device)
    return Objects(chosen.nodes, batch, chosen.labels.to(device), chosen.scores.to(device))
