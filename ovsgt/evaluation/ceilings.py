"""The true relations that a perfect relation model could still find."""

import numpy as np

from ovsgt import ragged
from ovsgt.boxes import MATCH_IOU, iou
from ovsgt.scenes import Scenes


def reachable(
    truth: Scenes, boxes: np.ndarray, offsets: np.ndarray, subjects: np.ndarray, objects: np.ndarray
) -> np.ndarray:
    """For each true relation [R, 2]: two nodes cover its boxes; and an edge joins two such nodes.

    The nodes have `boxes` [N, 4] and `offsets` [I + 1]. Names are not considered.
    """
    true, node = ragged.join(ragged.owners(truth.box_offsets), ragged.owners(offsets))
    covers = iou(truth.boxes[true].astype(float), boxes[node].astype(float)) >= MATCH_IOU
    true, node = true[covers], node[covers]
    true_subjects, true_objects = truth.ends()
    relation, first = ragged.join(true_subjects, true)
    candidate, second = ragged.join(true_objects[relation], true)
    relation, i, j = relation[candidate], node[first[candidate]], node[second]

    found = np.zeros((len(truth.relations), 2), dtype=bool)
    found[relation[i != j], 0] = True
    joined, _ = ragged.join(i * len(boxes) + j, subjects * len(boxes) + objects)
    found[relation[joined], 1] = True
    return found
