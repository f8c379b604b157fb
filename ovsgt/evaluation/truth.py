"""How well scores tell true from false, where every absent relation is known to be false."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ovsgt.core.scenes import Scenes

LEAST_TRUE = 5  # A phrase with fewer true cases has no average precision.


class Cases(NamedTuple):
    """n pairs: each box that is the subject of something, with every other box of its image."""

    true: np.ndarray  # [n, P]
    scores: np.ndarray  # [n, P]
    objects: np.ndarray  # [n] the object's label
    predicates: list[str]


def cases(images: Sequence[Scenes], tables: Sequence[np.ndarray]) -> Cases:
    """From single `images` of one vocabulary, and their scores [subject, object, predicate]."""
    parts = []
    for image, table in zip(images, tables, strict=True):
        (s, p, o), true = image.relations.T, np.zeros(table.shape, bool)
        true[s, o, p] = True
        asked = true.any(axis=(1, 2))[:, None] & ~np.eye(len(true), dtype=bool)
        parts.append((true[asked], table[asked], image.labels[asked.nonzero()[1]]))
    true, scores, objects = map(np.concatenate, zip(*parts, strict=True))
    return Cases(true, scores, objects, images[0].predicates)


def average_precision(true: np.ndarray, scores: np.ndarray) -> float:
    """In percent. Of cases [n] with one score, the false rank first."""
    ranks = np.flatnonzero(true[np.lexsort((true, -scores))]) + 1
    return 100 * float(np.mean((np.arange(len(ranks)) + 1) / ranks))


def average_precisions(cases: Cases) -> dict[str, float]:
    columns = zip(cases.predicates, cases.true.T, cases.scores.T, strict=True)
    return {p: average_precision(true, s) for p, true, s in columns if true.sum() >= LEAST_TRUE}


def same_name_auc(cases: Cases) -> float:
    """Among related pairs whose objects share a name, how often a true case beats a false one."""
    total = weight = 0
    for name in np.unique(cases.objects):
        rows = (cases.objects == name) & cases.true.any(axis=1)
        for true, scores in zip(cases.true[rows].T, cases.scores[rows].T, strict=True):
            if rarer := min(true.sum(), (~true).sum()):
                total += rarer * (np.sign(scores[true, None] - scores[~true]).mean() + 1) / 2
                weight += rarer
    return 100 * total / max(weight, 1)


def figures(cases: Cases) -> dict[str, float]:
    called = cases.scores >= 0.5
    right = 100 * (called & cases.true).sum()
    return {
        "mAP": float(np.mean([*average_precisions(cases).values()])),
        "same-name AUC": same_name_auc(cases),
        "precision at 0.5": right / max(called.sum(), 1),
        "recall at 0.5": right / cases.true.sum(),
    }
