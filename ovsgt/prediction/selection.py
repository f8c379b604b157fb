"""Of all ranked relations, the few that a person would accept."""

import numpy as np

from ovsgt.boxes import area, intersection
from ovsgt.ranking import Ranking

CANDIDATES = 100
MOST_SHOWN = 10
MIN_SCORE = 0.025
MIN_PREDICATE_SCORE = 0.1  # Of the predicate's own factor, which is all the score of named boxes.
SAME_BOX_IOU = 0.7
SAME_NAME_INSIDE = 0.7


def doubles(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Which detections [N, N] show one thing twice: on one box, or under one name and nested."""
    shared, areas = intersection(boxes[:, None], boxes), area(boxes)
    same_box = shared / (areas[:, None] + areas - shared) > SAME_BOX_IOU
    nested = shared / np.minimum(areas[:, None], areas) > SAME_NAME_INSIDE
    return (same_box | nested & (labels[:, None] == labels)) & ~np.eye(len(boxes), dtype=bool)


def select(
    ranking: Ranking, box_scores: np.ndarray, doubled: np.ndarray, min_score: float | None
) -> list[int]:
    """The rows to show: confident ones, one for any two objects, and no object `doubled` [N, N].

    A `min_score` replaces the default thresholds and the limit on their number.
    """
    subjects, _, objects = ranking.relations.T
    confident = ranking.scores >= (MIN_SCORE if min_score is None else min_score)
    if min_score is None:
        confident &= (
            ranking.scores >= MIN_PREDICATE_SCORE * box_scores[subjects] * box_scores[objects]
        )
    barred = np.zeros(len(box_scores), dtype=bool)
    rows: dict[frozenset[int], int] = {}
    for row in np.flatnonzero(confident).tolist():
        s, o = subjects[row], objects[row]
        if not (barred[s] or barred[o] or doubled[s, o]):
            rows.setdefault(frozenset((s, o)), row)
            barred |= doubled[s] | doubled[o]
    return list(rows.values())[: MOST_SHOWN if min_score is None else None]
