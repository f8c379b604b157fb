"""The layout of `features.h5`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

TABLE = "rows"


@dataclass(frozen=True, kw_only=True)
class Features:
    """Beside these fields the file holds `rows` [boxes, bytes], which is too large to load.

    With I images, group i of the rows is image i's annotated boxes, and group I + i its detected
    ones. An image without a photo has none. A row holds the blocks of each encoder in turn.
    """

    offsets: np.ndarray  # [2 I + 1]
    encoders: list[dict[str, Any]]  # Each one's kind, params, revision and storage.
    digest: str  # Of the rows.
