"""The layout of `detections.h5`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ovsgt.core import ragged, words
from ovsgt.core.boxes import scale


@dataclass(frozen=True, kw_only=True)
class Detections:
    """The D boxes found in F photos."""

    paths: list[str]
    offsets: np.ndarray  # [F + 1]
    corners: np.ndarray  # [D, 4] as fractions of the photo, the most confident of each first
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
