"""The recall metrics of `docs/metrics.md`, for all images at once.

Matching reduces predictions to one number for each true relation and variant: the rank of the
first prediction that hits it. Every metric is an average over those ranks.
"""

from collections.abc import Collection

import numpy as np

from ovsgt.core import ragged
from ovsgt.core.boxes import MATCH_IOU, iou
from ovsgt.core.scenes import Scenes

KS = (20, 50, 100)
MISSED = max(KS)
PAPER_TOP = 3
"""Predicates kept per pair in the paper's protocol (§3.3.3)."""

BEST, TOP3, ALL, VRD, TOP3_VRD = VARIANTS = range(5)
# A variant, its one-to-one twin, and the predicates that they keep for a pair.
_RANKINGS = (BEST, VRD, 1), (TOP3, TOP3_VRD, PAPER_TOP), (ALL, None, np.inf)
CHUNK_IMAGES = 256  # Few enough that the working arrays stay in the processor's cache.
MAX_COMPARISONS = 2**17  # Of a prediction with a true relation, at one time.


def first_hits(truth: Scenes, ranked: Scenes) -> np.ndarray:
    """The rank [R, variants] at which each true relation is first hit, or `MISSED`.

    `ranked` has the images and the vocabulary of `truth`, and each image's relations best first.
    """
    chunks = np.split(np.arange(len(truth)), range(CHUNK_IMAGES, len(truth), CHUNK_IMAGES))
    return np.concatenate([_first_hits(truth.take(c), ranked.take(c)) for c in chunks])


def _first_hits(truth: Scenes, ranked: Scenes) -> np.ndarray:
    image = ragged.owners(ranked.relation_offsets)
    triples = len(truth.names) ** 2 * len(truth.predicates)
    keys = image * triples + ranked.triples()
    true_keys = ragged.owners(truth.relation_offsets) * triples + truth.triples()
    distinct, repeats = np.unique(true_keys, return_counts=True)
    worded, _ = ragged.join(keys, distinct)  # The predictions with a true relation's three words.

    ends, true_ends = ranked.ends(), truth.ends()
    rank_in_pair = _occurrence(ends[0] * len(ranked.boxes) + ends[1])
    ranks = np.empty((len(_RANKINGS), len(worded)), dtype=np.int64)
    for rank, (_, _, kept) in zip(ranks, _RANKINGS, strict=True):
        listed = rank_in_pair < kept
        before = ragged.to_offsets(listed)
        rank[:] = before[worded] - before[ranked.relation_offsets[image[worded]]]
        rank[~listed[worded]] = MISSED
    in_reach = ranks.min(axis=0) < MISSED
    worded, ranks = worded[in_reach], ranks[:, in_reach]

    hits = np.full((len(VARIANTS), len(true_keys)), MISSED, dtype=np.int64)
    step = max(MAX_COMPARISONS // int(repeats.max(initial=1)), 1)
    for start in range(0, len(worded), step):  # In order of rank, as one-to-one matching needs.
        guess, true = ragged.join(keys[worded[start : start + step]], true_keys)
        guess += start
        overlap = np.minimum(
            *(
                iou(
                    ranked.boxes[a[worded[guess]]].astype(float), truth.boxes[b[true]].astype(float)
                )
                for a, b in zip(ends, true_ends, strict=True)
            )
        )
        guess, true, overlap = (array[overlap >= MATCH_IOU] for array in (guess, true, overlap))
        for rank, (variant, one_to_one, _) in zip(ranks[:, guess], _RANKINGS, strict=True):
            np.minimum.at(hits[variant], true, rank)
            if one_to_one is not None:
                free = np.flatnonzero((rank < MISSED) & (hits[one_to_one, true] == MISSED))
                won = free[_greedy(guess[free], true[free], overlap[free], true_keys[true[free]])]
                hits[one_to_one, true[won]] = rank[won]
    return hits.T


def _occurrence(keys: np.ndarray) -> np.ndarray:
    """How many earlier rows have the same key."""
    bits = len(keys).bit_length()
    packed = np.sort(keys << bits | np.arange(len(keys)))  # A stable argsort, at a sort's speed.
    rows = np.arange(len(keys))
    first = np.maximum.accumulate(rows * (np.diff(packed >> bits, prepend=-1) != 0))
    counts = np.empty_like(rows)
    counts[packed & (1 << bits) - 1] = rows - first
    return counts


def _greedy(
    guess: np.ndarray, true: np.ndarray, overlap: np.ndarray, key: np.ndarray
) -> np.ndarray:
    """The matches that win when each prediction in turn takes its best free true relation.

    Matches of different `key` never compete, so each round settles one match of every key.
    """
    left = np.lexsort((-overlap, guess, key))
    won = [left[:0]]
    while len(left):
        first = np.diff(key[left], prepend=-1) != 0
        won.append(left[first])
        winner = won[-1][first.cumsum() - 1]
        left = left[(guess[left] != guess[winner]) & (true[left] != true[winner])]
    return np.concatenate(won)


def _shares(groups: np.ndarray) -> np.ndarray:
    """One over the size of each row's group."""
    _, inverse, counts = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / counts[inverse]


def image_weights(truth: Scenes, among: np.ndarray | bool = True) -> np.ndarray:
    """Weights [R] that average over the images with a relation `among` those chosen. Sum: 100."""
    image = ragged.owners(truth.relation_offsets)
    chosen = np.broadcast_to(among, image.shape)
    weights = chosen / np.bincount(image, chosen).clip(min=1)[image]
    return 100 * weights / max(weights.sum(), 1)


def predicate_weights(truth: Scenes) -> np.ndarray:
    """Weights [R] that average over the images with a predicate. Sum: 100 for each predicate."""
    predicate = truth.relations[:, 1]
    weights = _shares(ragged.owners(truth.relation_offsets) * len(truth.predicates) + predicate)
    return 100 * weights / np.bincount(predicate, weights)[predicate]


def recalls(
    truth: Scenes, hits: np.ndarray, train: Scenes | None = None, held_out: Collection[str] = ()
) -> dict[str, float]:
    """Every metric, in percent, from `first_hits`. One with no true relation to find is absent.

    `train`, in the vocabulary of `truth`, adds zR; `held_out` adds the novel and seen metrics.
    """
    by_image = image_weights(truth)
    by_predicate = predicate_weights(truth)
    mean = by_predicate / len(truth.predicates)
    pooled = np.full(len(hits), 100 / max(len(hits), 1))
    metrics = {"R": (BEST, by_image), "mR": (BEST, mean)}
    if train is not None:
        metrics["zR"] = BEST, image_weights(truth, ~np.isin(truth.triples(), train.triples()))
    metrics |= {
        "ng-R": (ALL, by_image),
        "ng-mR": (ALL, mean),
        "top3-R": (TOP3, by_image),
        "top3-mR": (TOP3, mean),
        "vrd-R": (VRD, pooled),
        "top3-vrd-R": (TOP3_VRD, pooled),
    }
    if held_out:
        novel = np.isin(truth.predicates, list(held_out))[truth.relations[:, 1]]
        metrics |= {
            "novel-R": (BEST, image_weights(truth, novel)),
            "novel-mR": (BEST, novel * by_predicate / len(held_out)),
            "seen-R": (BEST, image_weights(truth, ~novel)),
            "top3-novel-R": (TOP3, image_weights(truth, novel)),
        }
    return {
        f"{name}@{k}": float(np.bincount(hits[:, variant], weights)[:k].sum())
        for name, (variant, weights) in metrics.items()
        if weights.any()
        for k in KS
    }


def recall_by_predicate(truth: Scenes, hits: np.ndarray, k: int) -> np.ndarray:
    """The terms [P] of mR@k."""
    found = predicate_weights(truth) * (hits[:, BEST] < k)
    return np.bincount(truth.relations[:, 1], found, minlength=len(truth.predicates))
