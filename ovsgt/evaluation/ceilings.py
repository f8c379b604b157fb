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


def reachable(
    truth: Scenes, boxes: np.ndarray, offsets: np.ndarray, edges: np.ndarray | None = None
) -> np.ndarray:
    """Whether two nodes cover each true relation's boxes [R], whatever their names.

    The nodes have `boxes` [N, 4] and `offsets` [I + 1]. Given `edges` [2, E], one must join them.
    """
    true, node = covering(truth, boxes, offsets)
    true_subjects, true_objects = truth.ends()
    relation, first = ragged.join(true_subjects, true)
    candidate, second = ragged.join(true_objects[relation], true)
    relation, i, j = relation[candidate], node[first[candidate]], node[second]
    joined = i != j
    if edges is not None:
        joined, _ = ragged.join(i * len(boxes) + j, edges[0] * len(boxes) + edges[1])
    found = np.zeros(len(truth.relations), dtype=bool)
    found[relation[joined]] = True
    return found
