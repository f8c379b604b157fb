"""From boxes to ranked relations: the one path that evaluation and prediction share."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ovsgt.core import ragged
from ovsgt.core.boxes import iou, survivors
from ovsgt.core.params import Count, params
from ovsgt.decoding.ranking import Ranking, rank
from ovsgt.decoding.scores import EdgeScores, PredicateScorer, ScoringParams
from ovsgt.graphs.batch import Batch, Nodes
from ovsgt.model.network import Network

SAME_OBJECT_IOU = 0.4  # Two boxes of one name that overlap more are one object.


@params
class InferenceParams(ScoringParams):
    max_objects: Count = 30
    names_per_box: Count = 3


@dataclass(frozen=True)
class Objects:
    """Named boxes, ready to be related."""

    nodes: Nodes
    batch: Batch
    labels: Tensor  # [N] indices into the network's names, or beyond them for other names
    scores: Tensor  # [N]


def given_objects(network: Network, nodes: Nodes, labels: np.ndarray) -> Objects:
    """Given boxes, with `labels` [N]. The namer names those whose label is -1."""
    batch = nodes.batch().to(network.device)
    indices = torch.from_numpy(labels).to(network.device).long()
    scores = torch.ones_like(batch.confidence)
    if (labels < 0).any():
        probabilities, named = network.name(batch, detected=False).max(dim=1)
        scores = torch.where(indices < 0, probabilities, scores)
        indices = torch.where(indices < 0, named, indices)
    return Objects(nodes, batch, indices, scores)


def detected_objects(network: Network, nodes: Nodes, params: InferenceParams) -> Objects:
    """The likeliest (box, name) pairs among detected boxes, joined into a graph of their own.

    As in any detector with per-class suppression, a box may stand under more than one name.
    """
    beliefs = network.name(nodes.batch().to(network.device), detected=True)
    each = min(params.names_per_box, beliefs.shape[1])
    scores, labels = (part.flatten().cpu().numpy() for part in beliefs.topk(each))
    chosen = []
    for start, stop in zip(nodes.offsets[:-1] * each, nodes.offsets[1:] * each, strict=True):
        order = start + np.argsort(-scores[start:stop], kind="stable")[: 3 * params.max_objects]
        boxes, names = nodes.boxes[order // each], labels[order]
        same = (names[:, None] == names) & (iou(boxes[:, None], boxes) > SAME_OBJECT_IOU)
        chosen.append(order[survivors(same)][: params.max_objects])
    picked = np.concatenate(chosen)
    rows = picked // each
    kept = nodes.take(rows, ragged.to_offsets(list(map(len, chosen))), network.card.graph)
    batch = kept.batch()
    apart = torch.from_numpy(rows[batch.subjects.numpy()] != rows[batch.objects.numpy()])
    batch = batch._replace(subjects=batch.subjects[apart], objects=batch.objects[apart])
    tensors = (torch.from_numpy(array[picked]).to(network.device) for array in (labels, scores))
    return Objects(kept, batch.to(network.device), *tensors)


def relate(
    objects: Objects, scorer: PredicateScorer, names: Tensor, top: int, per_pair: int = 1
) -> Ranking:
    """Rank relations. `names` [V, T] are the unit vectors that the objects' labels point at."""
    scores = EdgeScores(scorer, objects.batch, names, objects.labels)
    return rank(objects.batch, scores, objects.scores, top, per_pair)
