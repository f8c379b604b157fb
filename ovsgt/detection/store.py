"""The layouts of `box_head.h5` and `detections.h5`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from ovsgt.core import ragged, words
from ovsgt.core.boxes import scale
from ovsgt.runtime import files


@dataclass(frozen=True, kw_only=True)
class TrainedHead:
    card: dict[str, Any] | None  # Its params and its backbone's revision; None if there is no head.
    weights: dict[str, np.ndarray]

    def save(self, path: Path) -> None:
        with files.new_hdf5(path, sum(weight.nbytes for weight in self.weights.values())) as file:
            files.put(file, card=self.card, **dict(sorted(self.weights.items())))

    @classmethod
    def load(cls, path: Path) -> Self:
        with h5py.File(path) as file:
            stored = {name: files.get(file, name) for name in file}
        return cls(card=stored.pop("card"), weights=stored)


NO_HEAD = TrainedHead(card=None, weights={})


@dataclass(frozen=True, kw_only=True)
class Detections:
    """The D boxes found in F photos."""

    paths: list[str]
    offsets: np.ndarray  # [F + 1]
    corners: np.ndarray  # [D, 4] as fractions of the photo, the best of each first
    scores: np.ndarray  # [D]
    classes: np.ndarray  # [D] indices into the source's classes, or -1
    source: dict[str, Any]  # Its kind, params, revision and classes.

    def take(self, paths: list[str]) -> Self:
        """The boxes of some photos, in the order given. The path "" has none."""
        photos = words.lookup(paths, [*self.paths, ""])
        rows, offsets = ragged.take(np.append(self.offsets, self.offsets[-1]), photos)
        return replace(
            self,
            paths=paths,
            offsets=offsets,
            corners=self.corners[rows],
            scores=self.scores[rows],
            classes=self.classes[rows],
        )

    def boxes(self, sizes: np.ndarray) -> np.ndarray:
        """[D, 4] in pixels, for photos of `sizes` [F, 2]."""
        return self.corners * np.repeat(scale(sizes), np.diff(self.offsets), axis=0)
