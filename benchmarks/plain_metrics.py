"""The protocol as a NumPy loop over images and variants: the reference for tests and timings."""

from collections import Counter

import numpy as np

from ovsgt.core.boxes import iou
from ovsgt.core.scenes import Scenes

VARIANTS = {"R": 1, "top3-R": 3, "ng-R": 10**9}


def _triplets(scenes: Scenes, image: int) -> tuple[np.ndarray, ...]:
    boxes = slice(*scenes.box_offsets[image : image + 2])
    s, p, o = scenes.relations[slice(*scenes.relation_offsets[image : image + 2])].T
    labels, corners = scenes.labels[boxes], scenes.boxes[boxes].astype(float)
    return np.stack([labels[s], p, labels[o]], 1), corners[s], corners[o], s * len(labels) + o


def recalls(truth: Scenes, ranked: Scenes) -> dict[str, float]:
    by_image: dict[str, list[float]] = {}
    by_predicate: dict[str, dict[int, list[float]]] = {}
    pooled: Counter[str] = Counter()
    for image in np.flatnonzero(np.diff(truth.relation_offsets)):
        names, subjects, objects, _ = _triplets(truth, image)
        *guesses, pairs = _triplets(ranked, image)
        counts: Counter[int] = Counter()
        for_pair = np.zeros(len(pairs))
        for row, pair in enumerate(pairs.tolist()):
            counts[pair] += 1
            for_pair[row] = counts[pair]
        for variant, kept in VARIANTS.items():
            n, s, o = (array[for_pair <= kept][:100] for array in guesses)
            overlap = np.minimum(iou(s[:, None], subjects), iou(o[:, None], objects))
            overlap *= (n[:, None] == names).all(axis=-1) & (overlap >= 0.5)
            free, taken = np.ones(len(names)), []
            for rank in np.flatnonzero(overlap.any(axis=1)) if kept < 9 else ():
                if (row := overlap[rank] * free).any():
                    free[row.argmax()] = 0
                    taken.append(rank)
            for k in (20, 50, 100):
                found = overlap[:k].any(axis=0)
                by_image.setdefault(f"{variant}@{k}", []).append(found.mean())
                means = by_predicate.setdefault(f"{variant[:-1]}mR@{k}", {})
                for predicate in np.unique(names[:, 1]):
                    means.setdefault(predicate, []).append(found[names[:, 1] == predicate].mean())
                if kept < 9:
                    pooled[f"{variant[:-1]}vrd-R@{k}"] += sum(rank < k for rank in taken)
    figures = {name: float(np.mean(values)) for name, values in by_image.items()}
    for name, means in by_predicate.items():
        figures[name] = sum(float(np.mean(values)) for values in means.values()) / len(
            truth.predicates
        )
    figures |= {name: count / len(truth.relations) for name, count in pooled.items()}
    return {name: 100 * value for name, value in figures.items()}
