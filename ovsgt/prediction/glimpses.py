"""The names that a model half saw in each photo of a run, as flat arrays, which load fast."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from ovsgt.core import ragged, words

FILE = Path(".cache", "glimpses.h5")


@dataclass(frozen=True, kw_only=True)
class Glimpses:
    images: list[str]
    names: list[str]
    offsets: np.ndarray  # [images + 1]
    labels: np.ndarray  # [n] indices into `names`
    chances: np.ndarray  # [n]

    @staticmethod
    def of(by_image: Mapping[str, dict[str, float]]) -> Glimpses:
        """An image without any is left out."""
        seen = {image: names for image, names in by_image.items() if names}
        every = list(chain.from_iterable(seen.values()))
        return Glimpses(
            images=list(seen),
            names=(names := list(dict.fromkeys(every))),
            offsets=ragged.to_offsets([*map(len, seen.values())]),
            labels=words.lookup(every, names),
            chances=np.fromiter(chain.from_iterable(map(dict.values, seen.values())), np.float32),
        )
