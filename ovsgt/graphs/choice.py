"""Which detected boxes, under which names, become the nodes of the graph that is related."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms, nms

from ovsgt.core import ragged
from ovsgt.core.boxes import area, intersection, iou
from ovsgt.core.params import Count, Share, params
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.structure import GraphParams


@params
class ChoiceParams:
    max_objects: Count = 64
    names_per_box: Count = 3
    min_object_score: Share = 0
    same_name_iou: Share = 0.3  # Two boxes of one name that overlap more are one object.
    same_box_iou: Share = 1  # So are these, whatever their names.
    piece_share: Share = 1  # A box that lies further inside a better namesake is a piece of it.
    sure_detection: Share | None = None  # From this confidence on, the box source is believed.
    vote_iou: Share = 0.4  # Boxes that overlap a chosen one more have a say in its corners.


@dataclass(frozen=True)
class Choice:
    nodes: Nodes
    labels: Tensor  # [N]
    scores: Tensor  # [N]


def choose(
    nodes: Nodes,
    beliefs: Tensor,
    classes: np.ndarray,
    params: ChoiceParams,
    graph: GraphParams,
    offered: Tensor,
) -> Choice:
    """The likeliest (box, name) pairs by `beliefs` [N, V], joined into a graph of their own.

    Only `offered` [V] names are given. `classes` [N] are the box source's own words, as indices
    among the V names, or -1.
    """
    confidence, boxes = torch.from_numpy(nodes.confidence), torch.from_numpy(nodes.boxes)
    rows, labels, scores, sure = _candidates(beliefs, offered, confidence, classes, params)
    chosen, corners = [], []
    for first, last in pairwise(nodes.offsets.tolist()):
        start, stop = np.searchsorted(rows.numpy(), [first, last]).tolist()
        some = (x[start:stop] for x in (labels, scores, sure))
        chosen.append(kept := start + _select(params, boxes[rows[start:stop]], *some))
        support = beliefs[first:last, labels[kept]].T
        corners.append(_vote(boxes[rows[kept]], boxes[first:last], support, params.vote_iou))
    rows, labels, scores = (x[torch.cat(chosen)] for x in (rows, labels, scores))
    offsets = ragged.to_offsets([*map(len, chosen)])
    if graph.k:  # It counts boxes, and each may now stand under several names.
        graph = replace(graph, k=graph.k * params.names_per_box)
    moved = nodes.take(rows.numpy(), offsets, torch.cat(corners).numpy(), graph)
    return Choice(moved, labels, scores)


def _vote(chosen: Tensor, boxes: Tensor, support: Tensor, least_iou: float) -> Tensor:
    """Move boxes [n, 4] to the mean of those [N, 4] near them, by `support` [n, N] for the name."""
    weights = support * (iou(chosen[:, None], boxes) > least_iou)
    total = weights.sum(dim=1, keepdim=True)
    return torch.where(total > 0, weights @ boxes / total, chosen)


def _candidates(
    beliefs: Tensor, offered: Tensor, confidence: Tensor, classes: np.ndarray, params: ChoiceParams
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each box under its likeliest names: the box's row, the name, a score, and whether it is sure.

    Where the box source is sure and the namer is not, the source's plainer word stands: "person",
    rather than a guess between "man" and "woman".
    """
    scores, labels = beliefs.where(offered, -1).topk(min(params.names_per_box, int(offered.sum())))
    sure = torch.zeros_like(labels, dtype=torch.bool)
    if params.sure_detection is not None:
        sure[:, 0] = confidence >= params.sure_detection
        own, share = torch.from_numpy(classes), scores[:, 0] / beliefs.sum(dim=1).clamp(min=1e-9)
        plainer = sure[:, 0] & (own >= 0) & offered[own] & (share < params.sure_detection)
        labels[:, 0] = own.where(plainer, labels[:, 0])
        scores[:, 0] = (confidence * share.masked_fill(plainer, 1)).where(sure[:, 0], scores[:, 0])
    rows = torch.arange(len(beliefs)).repeat_interleave(labels.shape[1])
    return rows, labels.flatten(), scores.flatten(), sure.flatten()


def _select(
    params: ChoiceParams, boxes: Tensor, labels: Tensor, scores: Tensor, sure: Tensor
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
