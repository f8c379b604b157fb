"""The graphs that the relation model meets at test time, made of the training photos."""

import numpy as np
import torch

from ovsgt.core import words
from ovsgt.core.scenes import TRAIN
from ovsgt.graphs.choice import ChoiceParams, choose
from ovsgt.graphs.dataset import Detected, GraphDataset
from ovsgt.graphs.matching import match
from ovsgt.model.network import Network
from ovsgt.runtime.distributed import Distributed


@torch.no_grad()
def name_boxes(
    network: Network, dataset: GraphDataset, graphs: np.ndarray, dist: Distributed
) -> np.ndarray:
    """The namer's name for each node of the data set that is in one of `graphs`, else -1."""
    named = torch.zeros(len(dataset.boxes), dtype=torch.int32, device=dist.device)
    for detected in False, True:
        kind = graphs[(graphs >= len(dataset.annotations)) == detected]
        for some in dist.progress(dist.share(dataset.chunks(kind, dist.device.type)), "Naming"):
            beliefs = network.name(dataset.nodes(some).batch().to(dist.device), detected)
            named[dataset.rows(some)[0]] = beliefs.argmax(dim=1).int() + 1
    return dist.sum(named).cpu().numpy() - 1


@torch.no_grad()
def _chosen(
    network: Network, dataset: GraphDataset, graphs: np.ndarray, params: ChoiceParams
) -> tuple[Detected, np.ndarray]:
    """Eq. 3 matches the nodes as it does any detections, but by the namer's names."""
    nodes, graph = dataset.nodes(graphs), network.card.graph
    beliefs = network.name(nodes.batch().to(network.device), detected=True).cpu()
    classes, offered = np.full(len(beliefs), -1), torch.ones(beliefs.shape[1], dtype=torch.bool)
    choice = choose(nodes, beliefs, classes, params, graph, offered)
    nodes, labels = choice.nodes, choice.labels.numpy().astype(np.int32)
    truth = dataset.annotations.take(dataset.image_of(graphs))
    true_labels = words.lookup(truth.names, network.card.names)[truth.labels]
    matches = np.empty(len(labels), np.int16)
    for n in range(len(graphs)):
        found, true = slice(*nodes.offsets[n : n + 2]), slice(*truth.box_offsets[n : n + 2])
        alike = labels[found, None] == true_labels[true]
        matches[found] = match(
            nodes.boxes[found], truth.boxes[true], alike, graph.match_alpha, graph.match_min_iou
        )
    detected = Detected(
        graphs=graphs,
        sizes=np.diff(nodes.offsets),
        boxes=nodes.boxes,
        confidence=nodes.confidence,
        origins=nodes.origins,
        neighbours=nodes.neighbours,
        eigenvectors=nodes.eigenvectors,
        matches=matches,
    )
    return detected, labels


def training_graphs(
    network: Network, dataset: GraphDataset, params: ChoiceParams | None, dist: Distributed
) -> tuple[GraphDataset, np.ndarray]:
    """The graphs to learn from, and the namer's name for each of their nodes, or -1.

    Without `params`, a photo's detected graph joins all its boxes, as in the paper.
    """
    images = dataset.annotations.photographed(TRAIN)
    detected = dataset.detected(images)
    if params is None or not len(images):
        return dataset, name_boxes(network, dataset, np.concatenate([images, detected]), dist)
    chunks = dist.progress(dist.share(dataset.chunks(detected, dist.device.type)), "Choosing")
    own = [_chosen(network, dataset, graphs, params) for graphs in chunks]
    everyone = (part for parts in dist.gather(own) for part in parts)
    parts, labels = zip(*sorted(everyone, key=lambda part: part[0].graphs[0]), strict=True)
    annotated = name_boxes(network, dataset, images, dist)[: len(dataset.annotations.boxes)]
    chosen = dataset.with_detected(Detected(*map(np.concatenate, zip(*parts, strict=True))))
    return chosen, np.concatenate([annotated, *labels])
