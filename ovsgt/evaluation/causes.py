"""Why each true relation was missed: the first step, from boxes to ranks, that lost it."""

import numpy as np
import torch

from ovsgt.core.scenes import Scenes
from ovsgt.evaluation.ceilings import matching_edges, matching_pairs
from ovsgt.evaluation.tasks import Prediction

K = 50  # A relation is found if it ranks among so many.
CAUSES = {
    "box": "No box of the source covers one of its two objects.",
    "name": "Both have a box, but one was not chosen under its true name.",
    "pruning": "Both were named, but the graph does not join them.",
    "predicate": "They are joined, but another predicate scores higher.",
    "rank": f"Its predicate is the pair's best, but {K} other pairs score higher.",
}
FOUND = len(CAUSES)


def causes(
    truth: Scenes, prediction: Prediction, has_boxes: np.ndarray, ranks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each true relation's index [R] in `CAUSES`, or `FOUND`; and what its pair was called, or -1.

    `has_boxes` [R] is whether the source's boxes cover it, and `ranks` [R] are its first hits.
    """
    scenes, batch = prediction.scenes, prediction.objects.batch
    relation, i, j = matching_pairs(truth, scenes.boxes, scenes.box_offsets, scenes.labels)
    covered = has_boxes[relation]  # Else one box stands for both objects.
    relation, i, j = relation[covered], i[covered], j[covered]
    edges = torch.stack([batch.subjects, batch.objects]).cpu().numpy()
    joined, edge = matching_edges(i, j, edges, len(scenes.boxes))
    best = prediction.best_predicates(edge)
    right = relation[joined][best == truth.relations[relation[joined], 1]]

    steps, said = has_boxes.astype(int), np.full(len(ranks), -1)
    for step, passed in enumerate((relation, relation[joined], right, ranks < K), start=2):
        steps[passed] = step
    said[relation[joined][::-1]] = best[::-1]  # Of several pairs, that of the likeliest objects.
    return steps, said
