"""The layout of `detections.h5`."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Detections:
    """The D boxes found in I images; an image without a photo has none.

    Beside these fields the file holds `features`, which is too large to load. Its rows are
    grouped by `feature_offsets`: group i is image i's annotated boxes, and group I + i its
    detected ones.
    """

    offsets: np.ndarray  # [I + 1]
    boxes: np.ndarray  # [D, 4] in pixels, the most confident of each image first
    scores: np.ndarray  # [D]
    classes: np.ndarray  # [D] indices into `class_names`
    class_names: list[str]
    feature_offsets: np.ndarray  # [2 I + 1]
    provenance: dict[str, Any]  # The detector's params, revision and the precision used.
