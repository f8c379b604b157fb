"""From boxes and the namer's beliefs to named objects."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms, nms

from ovsgt.core import ragged
from ovsgt.core.boxes import area, intersection
from ovsgt.decoding.params import DecodingParams
from ovsgt.graphs.batch import Batch, Nodes
from ovsgt.model.network import Network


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


def detected_objects(
    network: Network, nodes: Nodes, classes: np.ndarray, params: DecodingParams
) -> Objects:
    """The likeliest (box, name) pairs among detected boxes, joined into a graph of their own.

    `classes` [N] are the box source's own words, as indices into the network's names, or -1.
    """
    batch = nodes.batch()
    beliefs = network.name(batch.to(network.device), detected=True).cpu()
    rows, labels, scores, sure = _candidates(beliefs, batch.confidence, classes, params)
    boxes = torch.from_numpy(nodes.boxes)[rows]
    chosen = [
        start + _select(params, *(x[start:stop] for x in (boxes, labels, scores, sure)))
        for start, stop in pairwise(np.searchsorted(rows.numpy(), nodes.offsets).tolist())
    ]
    rows, labels, scores = (x[torch.cat(chosen)] for x in (rows, labels, scores))

    kept = nodes.take(rows.numpy(), ragged.to_offsets([*map(len, chosen)]), network.card.graph)
    batch = kept.batch()
    apart = rows[batch.subjects] != rows[batch.objects]  # Else it is one box under two names.
    batch = batch._replace(subjects=batch.subjects[apart], objects=batch.objects[apart])
    device = network.device
    return Objects(kept, batch.to(device), labels.to(device), scores.to(device))


def _candidates(
    beliefs: Tensor, confidence: Tensor, classes: np.ndarray, params: DecodingParams
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each box under its likeliest names: the box's row, the name, a score, and whether it is sure.

    Where the box source is sure and the namer is not, the source's plainer word stands: "person",
    rather than a guess between "man" and "woman".
    """
    scores, labels = beliefs.topk(min(params.names_per_box, beliefs.shape[1]))
    sure = torch.zeros_like(labels, dtype=torch.bool)
    if params.sure_detection is not None:
        sure[:, 0] = confidence >= params.sure_detection
        own, share = torch.from_numpy(classes), scores[:, 0] / beliefs.sum(dim=1).clamp(min=1e-9)
        plainer = sure[:, 0] & (own >= 0) & (share < params.sure_detection)
        labels[:, 0] = own.where(plainer, labels[:, 0])
        scores[:, 0] = (confidence * share.masked_fill(plainer, 1)).where(sure[:, 0], scores[:, 0])
    rows = torch.arange(len(beliefs)).repeat_interleave(labels.shape[1])
    return rows, labels.flatten(), scores.flatten(), sure.flatten()


def _select(
    params: DecodingParams, boxes: Tensor, labels: Tensor, scores: Tensor, sure: Tensor
) -> Tensor:
    """The candidates of one photo that remain after suppression, the best first.

    A sure detection is a thing of its own, even where it hides behind another: a second rider.
    """
    order = scores.argsort(descending=True, stable=True)[: 3 * params.max_objects]
    order = order[scores[order] >= params.min_object_score]
    edges = boxes[order].double() + torch.tensor([0, 0, 1, 1])  # torchvision's are x2 - x1 wide.
    ranks = -torch.arange(len(order)).double()
    left = batched_nms(edges, ranks, labels[order], params.same_name_iou)
    left = left[nms(edges[left], ranks[left], params.same_box_iou)]
    order = order[sure[order].index_fill(0, left, True)]
    boxes, labels = boxes[order], labels[order]
    inside = intersection(boxes[:, None], boxes) > params.piece_share * area(boxes)[:, None]
    piece = (inside & (labels[:, None] == labels)).tril(-1).any(dim=1)
    return order[sure[order] | ~piece][: params.max_objects]
