"""Training batches for the graph transformer: augmented graphs with labelled edges."""

import math

import numpy as np
import torch
from torch import Tensor

from ovsgt.core import ragged, words
from ovsgt.core.params import Count, Share, params
from ovsgt.core.scenes import TRAIN
from ovsgt.graphs.batch import Batch
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.card import Card
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.loop import Examples, LoopParams


@params
class ExampleParams(LoopParams):
    epoch_size: Count | None
    flip: Share
    flip_eigenvectors: Share
    hide_features: Share
    predicted_names: Share

    def steps(self, images: int) -> int:
        """In an epoch. Of more than `epoch_size` images, each epoch draws others."""
        return math.ceil(min(images, self.epoch_size or images) / self.batch_size)


def augment(
    batch: Batch, flipped: np.ndarray, params: ExampleParams, random: np.random.Generator
) -> Batch:
    """Mirror the `flipped` [G] graphs, and draw the eigenvectors' signs."""
    counts = np.diff(batch.offsets.numpy())
    boxes, eigenvectors = batch.boxes.numpy(), batch.eigenvectors.numpy()
    mirrored = boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
    boxes = np.where(np.repeat(flipped, counts)[:, None], mirrored, boxes)
    negated = random.random((len(counts), eigenvectors.shape[1])) < params.flip_eigenvectors
    return batch._replace(
        boxes=torch.from_numpy(boxes.astype(np.float32)),
        eigenvectors=torch.from_numpy(
            np.where(np.repeat(negated, counts, 0), -eigenvectors, eigenvectors)
        ),
    )


class RelationExamples(Examples):
    """Each image gives its annotated graph and, with a photo, its detected graph (§3.4.1)."""

    def __init__(
        self,
        dataset: GraphDataset,
        card: Card,
        named: np.ndarray,
        params: ExampleParams,
        dist: Distributed,
    ) -> None:
        """`named` holds the namer's name for each node of the data set, or -1."""
        data = dataset.annotations
        train = data.split(TRAIN)
        super().__init__(train[np.diff(data.relation_offsets)[train] > 0], params, dist)
        self.steps = params.steps(len(self.images))
        self.dataset, self.named, self.params = dataset, named, params
        self.size, self.layers = len(card.predicates), card.model.layers
        self.name_indices = np.append(words.lookup(data.names, card.names), np.int64(-1))
        # -1 for a held-out predicate: from here on, nothing tells one from another.
        self.indices = words.lookup(data.predicates, card.predicates)
        self.mirrored_indices = words.lookup(map(words.mirror, data.predicates), card.predicates)
        self.mirrored_indices[self.indices < 0] = -1

    def example(
        self, images: np.ndarray, random: np.random.Generator
    ) -> tuple[Batch, Tensor, Tensor, Tensor]:
        """The batch, its names [N], the edges to learn from [L + U], and the targets [L, K]."""
        dataset, data, params = self.dataset, self.dataset.annotations, self.params
        graphs = np.concatenate([images, dataset.detected(images)])
        rows, offsets = dataset.rows(graphs)
        relation_rows, relation_offsets = ragged.take(
            data.relation_offsets, dataset.image_of(graphs)
        )
        relations, graph = data.relations[relation_rows], ragged.owners(relation_offsets)

        # "Left of" can be mirrored only if "right of" is learnt too.
        plain, mirrored = self.indices[relations[:, 1]], self.mirrored_indices[relations[:, 1]]
        flipped = random.random(len(graphs)) < params.flip
        flipped[graph[(plain >= 0) & (mirrored < 0)]] = False
        nodes = dataset.nodes(graphs, hidden=random.random(len(graphs)) < params.hide_features)
        batch = augment(nodes.batch(), flipped, params, random)

        true, named = self.name_indices[dataset.true_labels(graphs)], self.named[rows]
        guessed = np.repeat(random.random(len(graphs)) < params.predicted_names, np.diff(offsets))
        labels = np.where((true < 0) | (guessed & (named >= 0)), named, true)

        batch = _within_reach(batch, true >= 0, self.layers)
        edge = _find_edges(batch, dataset.graphs.matches[rows], graph, relations)
        predicates = np.where(flipped[graph], mirrored, plain)
        known = (edge >= 0) & (predicates >= 0)
        labelled, target_rows = np.unique(edge[known], return_inverse=True)
        targets = np.zeros((len(labelled), self.size), dtype=np.float32)
        targets[target_rows, predicates[known]] = 1
        # A pair with only held-out labels is neither labelled nor unrelated.
        # Nor is a pair with an unmatched detection: whether a box is real is the namer's question.
        unrelated = (true[batch.subjects.numpy()] >= 0) & (true[batch.objects.numpy()] >= 0)
        unrelated[edge[edge >= 0]] = False
        chosen = np.concatenate([labelled, np.flatnonzero(unrelated)])
        return (
            batch,
            torch.from_numpy(labels).long(),
            torch.from_numpy(chosen),
            torch.from_numpy(targets),
        )


def _within_reach(batch: Batch, scored: np.ndarray, layers: int) -> Batch:
    """Drop the edges that cannot affect a `scored` [N] node through `layers` layers.

    The loss is unchanged, and most edges of a detected graph go.
    """
    subjects, objects, reached = batch.subjects.numpy(), batch.objects.numpy(), scored.copy()
    for _ in range(layers - 1):
        reached[objects[reached[subjects]]] = True
    kept = np.flatnonzero(reached[subjects])
    return batch._replace(
        subjects=torch.from_numpy(subjects[kept]), objects=torch.from_numpy(objects[kept])
    )


def _find_edges(
    batch: Batch, matches: np.ndarray, graph: np.ndarray, relations: np.ndarray
) -> np.ndarray:
    """The edge [R] that joins the nodes matched to each relation's boxes, or -1."""
    nodes = len(matches)
    width = max(matches.max(initial=0), relations.max(initial=0)) + 2
    node_of = np.full((len(batch.offsets) - 1, width), -1)
    node_of[ragged.owners(batch.offsets.numpy()), matches] = np.arange(nodes)  # -1: a spare column
    i, j = node_of[graph, relations[:, 0]], node_of[graph, relations[:, 2]]
    keys = np.where((i >= 0) & (j >= 0), i * nodes + j, nodes**2)
    found, edges = ragged.join(keys, batch.subjects.numpy() * nodes + batch.objects.numpy())
    edge = np.full(len(relations), -1)
    edge[found] = edges
    return edge
