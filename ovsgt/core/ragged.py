"""Groups of different lengths in one flat array: group g is rows offsets[g]:offsets[g + 1]."""

import numpy as np
from numpy.typing import ArrayLike


def to_offsets(counts: ArrayLike) -> np.ndarray:
    """Lengths [G] → offsets [G + 1]."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def owners(offsets: np.ndarray) -> np.ndarray:
    """The group of each row."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def positions(offsets: np.ndarray) -> np.ndarray:
    """The index of each row within its group."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def spans(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ranges start:start + count, one after another."""
    offsets = to_offsets(counts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)


def take(offsets: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of some groups, and their offsets once gathered."""
    counts = offsets[groups + 1] - offsets[groups]
    return spans(offsets[groups], counts), to_offsets(counts)


def keep(offsets: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The offsets after dropping the rows where `mask` is false."""
    return to_offsets(mask)[offsets]


def join(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with left[i] == right[j], in order of i and then j."""
    order = np.argsort(right, kind="stable")
    ordered = right[order]
    first = np.searchsorted(ordered, left)
    found = np.flatnonzero(np.append(ordered, np.int64(-1))[first] == left)
    counts = np.searchsorted(ordered, left[found], side="right") - first[found]
    return np.repeat(found, counts), order[spans(first[found], counts)]
