"""Of all objects and relations, the few that a person would accept.

Recall rewards guessing, and evaluation guesses freely. A person minds every wrong name. The
thresholds here were set by looking at pictures of validation photos.
"""

import numpy as np
import torch
from scipy.cluster.hierarchy import DisjointSet

from ovsgt.core import words
from ovsgt.core.boxes import area, intersection, survivors
from ovsgt.decoding.objects import Objects
from ovsgt.decoding.ranking import Ranking
from ovsgt.graphs.batch import Nodes
from ovsgt.model.network import Network

CANDIDATES, MOST_SHOWN = 100, 10
SURE_DETECTION, SURE_NAME, MIN_OBJECT_SCORE = 0.85, 0.85, 0.2
MIN_SCORE = 0.075
SAME_BOX_IOU, SAME_NAME_INSIDE = 0.6, 0.7


def doubles(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Which detections [N, N] show one thing twice: on one box, or under one name and nested."""
    shared, areas = intersection(boxes[:, None], boxes), area(boxes)
    same_box = shared / (areas[:, None] + areas - shared) > SAME_BOX_IOU
    nested = shared / np.minimum(areas[:, None], areas) > SAME_NAME_INSIDE
    return same_box | nested & (labels[:, None] == labels)


def sure_objects(network: Network, nodes: Nodes, classes: np.ndarray) -> Objects:
    """One name for each thing in one photo. `classes` [N] are the detector's own.

    Where the detector is sure and the namer is not, the detector's plainer word stands:
    "person", rather than a guess between "man" and "woman".
    """
    beliefs = network.name(nodes.batch().to(network.device), detected=True).cpu().numpy()
    labels, scores = beliefs.argmax(axis=1), beliefs.max(axis=1)
    name_scores = scores / beliefs.sum(axis=1).clip(min=1e-9)
    own = words.lookup(network.card.detector["classes"], network.card.names)[classes]
    sure = nodes.confidence >= SURE_DETECTION
    plainer = sure & (own >= 0) & (name_scores < SURE_NAME)
    labels = np.where(plainer, own, labels)
    scores = np.where(sure, nodes.confidence * np.where(plainer, 1, name_scores), scores)

    rows = np.argsort(-scores, kind="stable")[: np.sum(scores >= MIN_OBJECT_SCORE)]
    rows = rows[survivors(doubles(nodes.boxes[rows], labels[rows]))]
    kept = nodes.take(rows, np.array([0, len(rows)]), network.card.graph)
    tensors = (torch.from_numpy(array[rows]).to(network.device) for array in (labels, scores))
    return Objects(kept, kept.batch().to(network.device), *tensors)


def sure_relations(ranking: Ranking, labels: list[int], min_score: float | None) -> list[int]:
    """The rows to show: confident ones that add something, ten at most without `min_score`.

    A relation that closes a cycle mostly repeats the others: a shirt on the man who wears it. One
    that differs from a better one by a namesake is mostly wrong: a second man wearing that shirt.
    """
    linked, said, rows = DisjointSet(range(len(labels))), set[tuple[object, ...]](), []
    confident = ranking.scores >= (MIN_SCORE if min_score is None else min_score)
    for row, (s, p, o) in enumerate(ranking.relations[confident].tolist()):
        claims = {("subject", s, p, labels[o]), ("object", o, p, labels[s])}
        if said.isdisjoint(claims) and linked.merge(s, o):
            said |= claims
            rows.append(row)
    return rows[: MOST_SHOWN if min_score is None else None]
