"""One box for each thing and one row for each relation, where several people annotated a photo."""

from dataclasses import replace

import numpy as np

from ovsgt.core import ragged
from ovsgt.core.boxes import MATCH_IOU, iou
from ovsgt.core.scenes import Scenes

SAME_BOX_IOU = 0.9  # From here on, two boxes with different names are one thing: "man", "person".


def _heads(boxes: np.ndarray, labels: np.ndarray, uses: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For one image's boxes [n, 4], the box that stands for each. The commonest name does.

    A relation's `ends` [r, 2] are two things, however alike their boxes: a pizza on its plate.
    """
    least = np.where(labels[:, None] == labels, MATCH_IOU, SAME_BOX_IOU)
    alike, heads = iou(boxes[:, None], boxes) >= least, np.arange(len(boxes))
    related = np.zeros_like(alike)
    related[ends[:, 0], ends[:, 1]] = related[ends[:, 1], ends[:, 0]] = True
    waiting = sorted(np.flatnonzero(alike.sum(axis=1) > 1), key=lambda box: -uses[box])
    while waiting:
        head, *others = waiting
        waiting = []
        for box in others:
            if alike[head, box] and not related[head, box]:
                heads[box] = head
                related[head] |= related[box]
            else:
                waiting.append(box)
    return heads


def merge_boxes(scenes: Scenes) -> Scenes:
    """The boxes of one thing become their mean, which has all their relations."""
    corners = np.sort(scenes.boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    uses, rows = np.bincount(scenes.labels)[scenes.labels], np.arange(len(corners))
    heads = np.empty_like(rows)
    for image in range(len(scenes)):
        own = slice(*scenes.box_offsets[image : image + 2])
        ends = scenes.relations[slice(*scenes.relation_offsets[image : image + 2]), ::2]
        heads[own] = own.start + _heads(corners[own], scenes.labels[own], uses[own], ends)
    sums = np.stack([np.bincount(heads, side, len(rows)) for side in corners.T], axis=1)
    means = sums / np.bincount(heads, minlength=len(rows)).clip(min=1)[:, None]
    relations = scenes.relations.copy()
    relations[:, 0], relations[:, 2] = ragged.positions(scenes.box_offsets)[heads][[*scenes.ends()]]
    merged = replace(scenes, boxes=means.astype(np.float32), relations=relations)
    return merged.keep_boxes(heads == rows)


def without_repeats(scenes: Scenes) -> Scenes:
    """Each relation once, and none that joins a box to itself."""
    subjects, objects = scenes.ends()
    pairs = subjects.astype(np.int64) * len(scenes.boxes) + objects
    _, first = np.unique(pairs * len(scenes.predicates) + scenes.relations[:, 1], return_index=True)
    return scenes.keep_relations(np.isin(np.arange(len(pairs)), first) & (subjects != objects))
