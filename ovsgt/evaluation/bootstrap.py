"""The difference between two runs, with a paired bootstrap interval over the images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ovsgt.core import ragged
from ovsgt.evaluation.metrics import KS
from ovsgt.evaluation.outcomes import PROTOCOLS, Outcomes

LEVEL = 95  # Percent.
RESAMPLES, CHUNK = 2000, 100
BY_PREDICATE = "mR@50"


class Difference(NamedTuple):
    """In percent. The interval is that of `second` less `first`."""

    first: float
    second: float
    low: float
    high: float

    @property
    def change(self) -> float:
        return self.second - self.first

    def __str__(self) -> str:
        return f"{self.change:+.1f} [{self.low:+.1f}, {self.high:+.1f}]"


@dataclass(frozen=True)
class Comparison:
    images: int
    metrics: dict[str, Difference]
    predicates: dict[str, Difference]  # The terms of `BY_PREDICATE`, the largest change first.
    uses: dict[str, int]  # In how many images each predicate is true.


def _resamples(images: int) -> Iterator[np.ndarray]:
    """How often each image is drawn [·, I]. Both runs get the same draws."""
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES // CHUNK):
        draws = random.integers(images, size=(CHUNK, images)) + images * np.arange(CHUNK)[:, None]
        yield np.bincount(draws.ravel(), minlength=CHUNK * images).reshape(CHUNK, -1).astype(float)


def compare(first: Sequence[Outcomes], second: Sequence[Outcomes]) -> Comparison:
    """Each side is the mean over its seeds. All must have one truth."""
    truth, size = first[0], len(first[0].predicates)
    # Only images with a relation count.
    _, image = np.unique(ragged.owners(truth.offsets), return_inverse=True)

    def table(values: np.ndarray) -> sparse.csr_array:
        """Sums by image and predicate [I, P]."""
        return sparse.csr_array((values, (image, truth.true)), (image.max() + 1, size))

    counts = table(np.ones(len(image)))
    present, per_image, per_cell = counts.sign(), counts.sum(axis=1), counts.power(-1)
    names, found = [], []  # For each metric and side, an image's recall, then each predicate's.
    for column, prefix in enumerate(PROTOCOLS):
        for k in KS:
            names.append((f"{prefix}R@{k}", f"{prefix}mR@{k}"))
            sides = [np.mean([x.ranks[:, column] < k for x in side], 0) for side in (first, second)]
            found.append([table(100 * hit) for hit in sides])

    def figures(draws: np.ndarray, hits: sparse.csr_array) -> np.ndarray:
        """R, mR and mR's terms [draws, 2 + P]. A predicate that was not drawn counts 0."""
        terms = (draws @ (hits * per_cell)) / (draws @ present).clip(min=1)
        recall = draws @ (hits.sum(axis=1) / per_image) / len(per_image)
        return np.column_stack([recall, terms.mean(axis=1), terms])

    changes = np.concatenate(
        [[figures(draws, b - a) for a, b in found] for draws in _resamples(len(per_image))], axis=1
    )
    bounds = np.percentile(changes, [50 - LEVEL / 2, 50 + LEVEL / 2], axis=1)
    whole = np.ones((1, len(per_image)))
    metrics: dict[str, Difference] = {}
    for n, (pair, hits) in enumerate(zip(names, found, strict=True)):
        rows = np.vstack([*(figures(whole, side) for side in hits), bounds[:, n]]).T.tolist()
        metrics |= {name: Difference(*row) for name, row in zip(pair, rows, strict=False)}
        if BY_PREDICATE in pair:
            terms = {p: Difference(*row) for p, row in zip(truth.predicates, rows[2:], strict=True)}
    moved = sorted(terms.items(), key=lambda item: -abs(item[1].change))
    uses = dict(zip(truth.predicates, present.sum(axis=0).astype(int).tolist(), strict=True))
    return Comparison(len(per_image), metrics, dict(moved), uses)
