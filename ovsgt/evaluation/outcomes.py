"""What became of each true relation: all that a paired comparison of two runs needs."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

from ovsgt.core.scenes import Scenes
from ovsgt.evaluation.metrics import BEST, TOP3

FILE = Path("metrics/outcomes.npz")
PROTOCOLS = {"": BEST, "top3-": TOP3}  # By the prefix of their metrics.


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """One task's R true relations, in I images."""

    images: list[str]
    predicates: list[str]
    offsets: np.ndarray  # [I + 1]
    true: np.ndarray  # [R] indices into `predicates`
    ranks: np.ndarray  # [R, protocols] of the first hit

    @classmethod
    def of(cls, truth: Scenes, hits: np.ndarray) -> Self:
        """From `metrics.first_hits`."""
        return cls(
            images=truth.images,
            predicates=truth.predicates,
            offsets=truth.relation_offsets,
            true=truth.relations[:, 1],
            ranks=hits[:, list(PROTOCOLS.values())].astype(np.uint8),
        )

    def has_truth_of(self, other: Outcomes) -> bool:
        listed = (self.images, self.predicates) == (other.images, other.predicates)
        return (
            listed
            and np.array_equal(self.offsets, other.offsets)
            and np.array_equal(self.true, other.true)
        )


def encode(parts: dict[str, Outcomes]) -> bytes:
    """Lists of words are kept as JSON, which NumPy stores without a pickle or padding."""

    def array(value: Sequence[str] | np.ndarray) -> np.ndarray:
        is_words = isinstance(value, list)
        return np.frombuffer(json.dumps(value).encode(), np.uint8) if is_words else value

    arrays = {f"{key}.{n}": array(v) for key, part in parts.items() for n, v in vars(part).items()}
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def decode(content: bytes) -> dict[str, Outcomes]:
    """By keys such as "test.predcls.model" and "test.predcls.frequency"."""
    arrays = np.load(io.BytesIO(content))

    def part(key: str) -> Outcomes:
        values = {field.name: arrays[f"{key}.{field.name}"] for field in fields(Outcomes)}
        listed = {name: json.loads(values[name].tobytes()) for name in ("images", "predicates")}
        return Outcomes(**values | listed)

    return {key: part(key) for key in dict.fromkeys(name.rpartition(".")[0] for name in arrays)}
