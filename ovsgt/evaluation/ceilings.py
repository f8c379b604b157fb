"""The true relations that a perfect relation model could still find."""

import numpy as np

from ovsgt.core import ragged
from ovsgt.core.boxes import MATCH_IOU, iou
from ovsgt.core.scenes import Scenes


def covering(
    truth: Scenes, boxes: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every true box [n] and node [n] of one image that the protocol takes for each other."""
    true, node = ragged.join(ragged.owners(truth.box_offsets), ragged.owners(offsets))
    covers = iou(truth.boxes[true].astype(float), boxes[node].astype(float)) >= MATCH_IOU
    return true[covers], node[covers]


def matching_pairs(
    truth: Scenes, boxes: np.ndarray, offsets: np.ndarray, labels: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every true relation [n] with two nodes [n] that cover its subject and its object.

    The nodes have `boxes` [N, 4] and `offsets` [I + 1]. Given `labels` [N], those must be true too.
    """
    true, node = covering(truth, boxes, offsets)
    if labels is not None:
        named = truth.labels[true] == labels[node]
        true, node = true[named], node[named]
    true_subjects, true_objects = truth.ends()
    relation, first = ragged.join(true_subjects, true)
    candidate, second = ragged.join(true_objects[relation], true)
    return relation[candidate], node[first[candidate]], node[second]


def matching_edges(
    i: np.ndarray, j: np.ndarray, edges: np.ndarray, nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs [m] among (i, j) that one of the `edges` [2, E] joins, and that edge [m]."""
    return ragged.join(i * nodes + j, edges[0] * nodes + edges[1])


def reachable(
    truth: Scenes, boxes: np.ndarray, offsets: np.ndarray, edges: np.ndarray | None = None
) -> np.ndarray:
    """Whether two nodes cover each true relation's boxes [R], whatever their names.

    Given `edges` [2, E], one must join them.
    """
    relation, i, j = matching_pairs(truth, boxes, offsets)
    joined = i != j if edges is None else matching_edges(i, j, edges, len(boxes))[0]
    found = np.zeros(len(truth.relations), dtype=bool)
    found[relation[joined]] = True
    return found
