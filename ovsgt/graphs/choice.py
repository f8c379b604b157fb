"""Which detected boxes, under which names, become the nodes of the graph that is related."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import nms

from ovsgt.core import ragged
from ovsgt.core.boxes import area, intersection, iou
from ovsgt.core.params import Count, Share, params
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.structure import GraphParams

MET = 0.8  # The IoU from which two boxes that the vote has moved are one: a "hat" and a "cap".


@params
class ChoiceParams:
    max_objects: Count = 64
    names_per_box: Count = 3
    min_object_score: Share = 0
    same_name_iou: Share = 0.3  # Two boxes of one name that overlap more are one object.
    same_box_iou: Share = 1  # So are these, whatever their names.
    piece_share: Share = 1  # A box that lies further inside a better namesake is a piece of it.
    holder_share: Share = 1  # One that holds more of a better namesake is a loose copy of it.
    sure_detection: Share | None = None  # From this confidence on, the box source is believed.
    vote_iou: Share = 0.4  # Boxes that overlap a chosen one more have a say in its corners,
    vote_power: Count = 1  # by this power of their support.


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
    rows, labels, scores, sure = candidates(
        beliefs, offered, confidence, torch.from_numpy(classes), params
    )
    chosen, corners = [], []
    for first, last in pairwise(nodes.offsets.tolist()):
        start, stop = np.searchsorted(rows.numpy(), [first, last]).tolist()
        some = (x[start:stop] for x in (rows - first, labels, scores, sure))
        kept, moved = settle(params, boxes[first:last], beliefs[first:last], *some)
        chosen.append(start + kept)
        corners.append(moved)
    rows, labels, scores = (x[torch.cat(chosen)] for x in (rows, labels, scores))
    offsets = ragged.to_offsets([*map(len, chosen)])
    if graph.k:  # It counts boxes, and each may now stand under several names.
        graph = replace(graph, k=graph.k * params.names_per_box)
    taken = nodes.take(rows.numpy(), offsets, torch.cat(corners).numpy(), graph)
    return Choice(taken, labels, scores)


def settle(
    params: ChoiceParams,
    boxes: Tensor,
    beliefs: Tensor,
    rows: Tensor,
    labels: Tensor,
    scores: Tensor,
    sure: Tensor,
) -> tuple[Tensor, Tensor]:
    """Of one photo's `candidates`, those that remain [n], and their corners [n, 4]."""
    kept = select(params, boxes[rows], labels, scores, sure)
    moved = vote(boxes[rows[kept]], sure[kept], boxes, beliefs.T[labels[kept]], params)
    if params.same_box_iou == 1:
        return kept, moved
    after = replace(params, same_box_iou=MET)
    apart = select(after, moved, labels[kept], scores[kept], sure[kept])
    return kept[apart], moved[apart]


def vote(
    chosen: Tensor, sure: Tensor, boxes: Tensor, support: Tensor, params: ChoiceParams
) -> Tensor:
    """Move boxes [n, 4] to the mean of those [N, 4] near them, by `support` [n, N] for the name.

    A `sure` [n] one stays.
    """
    weights = support * (iou(chosen[:, None], boxes) > params.vote_iou) * ~sure[:, None]
    weights = F.normalize(weights, p=1) ** params.vote_power
    total = weights.sum(dim=1, keepdim=True)
    return torch.where(total > 0, weights @ boxes / total, chosen)


def candidates(
    beliefs: Tensor, offered: Tensor, confidence: Tensor, own: Tensor, params: ChoiceParams
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each box under its likeliest names: the box's row, the name, a score, and whether it is sure.

    Where the box source is sure and the namer is not, the source's plainer word stands: "person",
    rather than a guess between "man" and "woman".
    """
    count = min(params.names_per_box, int(offered.sum())) if params.names_per_box > 1 else 1
    scores, labels = beliefs.where(offered, -1).topk(count)
    sure = torch.zeros_like(labels, dtype=torch.bool)
    if params.sure_detection is not None:
        sure[:, 0] = confidence >= params.sure_detection
        share = scores[:, 0] / beliefs.sum(dim=1).clamp(min=1e-9)
        plainer = sure[:, 0] & (own >= 0) & offered[own] & (share < params.sure_detection)
        labels[:, 0] = own.where(plainer, labels[:, 0])
        scores[:, 0] = (confidence * share.masked_fill(plainer, 1)).where(sure[:, 0], scores[:, 0])
    rows = torch.arange(beliefs.shape[0]).repeat_interleave(labels.shape[1])
    return rows, labels.flatten(), scores.flatten(), sure.flatten()


def select(
    params: ChoiceParams, boxes: Tensor, labels: Tensor, scores: Tensor, sure: Tensor
) -> Tensor:
    """The candidates of one photo that remain after suppression, the best first.

    A sure detection is a thing of its own, even where it hides behind another: a second rider.
    """
    order = scores.argsort(descending=True, stable=True)[: 3 * params.max_objects]
    boxes, labels, sure = boxes[order], labels[order], sure[order]
    places, likely = torch.arange(order.shape[0]), scores[order] >= params.min_object_score
    namesakes = labels[:, None] == labels

    def suppress(left: Tensor, shift: Tensor | float, most_iou: float) -> Tensor:
        edges = boxes + torch.tensor([0, 0, 1, 1]) + shift  # torchvision's are x2 - x1 wide.
        kept = nms(edges * left[:, None], -places.float(), most_iou)
        return left & torch.zeros_like(left).index_fill(0, kept, True)

    apart = F.pad(namesakes.int(), (0, 1)).argmax(dim=1)[:, None] * (
        F.pad(boxes.flatten(), (0, 1)).max() + 2
    )
    left = suppress(suppress(likely, apart, params.same_name_iou), 0, params.same_box_iou)
    left = left | (sure & likely)
    shared, areas = intersection(boxes[:, None], boxes), area(boxes)
    inside = (shared > params.piece_share * areas[:, None]) | (shared > params.holder_share * areas)
    piece = (inside & namesakes & left & (places < places[:, None])).any(dim=1)
    left = left & (sure | ~piece)
    return order[left & (left.cumsum(dim=0) <= params.max_objects)]
