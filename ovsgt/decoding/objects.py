"""From boxes and the namer's beliefs to named objects."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ovsgt.data.formats.records import Object
from ovsgt.decoding.joint_names import choose_names
from ovsgt.decoding.names import Names
from ovsgt.decoding.params import DecodingParams
from ovsgt.decoding.scores import PredicateScorer
from ovsgt.graphs.batch import Batch, Nodes
from ovsgt.graphs.choice import choose


@dataclass(frozen=True)
class Objects:
    """Named boxes, ready to be related."""

    nodes: Nodes
    batch: Batch
    labels: Tensor  # [N] indices into the network's names, or beyond them for other names
    scores: Tensor  # [N]
    written: Tensor | None = (
        None  # For detected objects, `Names.written` of all the source's boxes.
    )

    def records(self, names: list[str]) -> list[Object]:
        corners = self.nodes.boxes.astype(float).round(2).tolist()
        named = zip(self.labels.tolist(), corners, self.scores.tolist(), strict=True)
        return [Object(label=names[n], box=tuple(box), score=short(s)) for n, box, s in named]


def short(score: float) -> float:
    """With the digits that a record keeps."""
    return float(f"{score:.5g}")


def given_objects(
    nodes: Nodes,
    labels: np.ndarray,
    names: Names,
    truth: bool,
    scorer: PredicateScorer | None = None,
) -> Objects:
    """Given boxes, with `labels` [N]. The namer names those whose label is -1.

    Each gets its likeliest name, or with a `scorer` the one that is best for its relations.
    """
    network = names.network
    batch = nodes.batch().to(network.device)
    indices = torch.from_numpy(labels).to(network.device).long()
    if (labels >= 0).all():
        return Objects(nodes, batch, indices, torch.ones_like(batch.confidence))
    beliefs = names.beliefs(batch, names.written(batch, detected=False), truth).where(
        names.offered, -1
    )
    known = indices[:, None] == torch.arange(len(names.words), device=network.device)
    beliefs = beliefs.where(indices[:, None] < 0, 2.0 * known - 1)
    named = choose_names(scorer, nodes, beliefs, names.vectors) if scorer else beliefs.argmax(dim=1)
    return Objects(nodes, batch, named, beliefs.gather(1, named[:, None])[:, 0])


def detected_objects(
    nodes: Nodes, classes: np.ndarray, names: Names, params: DecodingParams
) -> Objects:
    """`classes` [N] are the box source's own words, as indices into the `names`, or -1."""
    network, device = names.network, names.network.device
    written = names.written(every := nodes.batch().to(device), detected=True)
    beliefs = names.beliefs(every, written, params.truth).cpu()
    chosen = choose(nodes, beliefs, classes, params, network.card.graph, names.offered.cpu())
    batch = chosen.nodes.batch().to(device)
    return Objects(chosen.nodes, batch, chosen.labels.to(device), chosen.scores.to(device), written)
