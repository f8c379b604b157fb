"""Which images a set of weights was trained on, as 8-byte marks that reveal no photo or label.

An image leaves several marks, and is known again by any one of them:

- its photo's bytes, under any name;
- its name with its first box, and with its last, which outlast a new encoding of the photo and a
  correction of one box;
- its name alone, if that is a long number: Visual Genome's ids recur in GQA with other boxes.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TRAIN, Annotations
from ovsgt.runtime import files

FILE = "seen.npy"
PUBLIC_ID = re.compile(r"[1-9]\d{5,}")


def marks(data: Annotations, digests: Sequence[str]) -> np.ndarray:
    """Each image's marks [I, 4], from its photo's digest or "". A mark that it lacks is 0."""
    table, boxes = np.zeros((len(data), 4), np.uint64), data.boxes.round().astype(int)
    # A photo that most training images share is a stand-in, and tells no image from another.
    uses = Counter(filter(None, (digests[image] for image in data.split(TRAIN))))
    stand_ins = {digest for digest, count in uses.items() if count > max(uses.total() / 2, 2)}
    for image, (name, digest) in enumerate(zip(data.images, digests, strict=True)):
        stem = PurePosixPath(name.replace("\\", "/")).stem
        own = sorted(boxes[slice(*data.box_offsets[image : image + 2])].tolist())
        facts: list[object] = [
            digest not in stand_ins and digest,
            PUBLIC_ID.fullmatch(stem) and stem,
        ]
        facts += [(stem, own[0]), (stem, own[-1])] if own else []
        table[image, : len(facts)] = [int(files.digest(f), 16) if f else 0 for f in facts]
    return table


def merge(*parts: np.ndarray) -> np.ndarray:
    """The distinct marks [n] of several tables."""
    return np.setdiff1d(np.concatenate([part.ravel() for part in parts]), np.uint64(0))


def among(table: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Whether each image of a table of marks [I, 4] is one of those `seen` [n]."""
    return np.isin(table, seen).sum(axis=1) > 0


def fresh(data: Annotations, table: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Whether each image [I] has relations, and was not `seen` by weights trained on this data.

    Within one data set `prepare` has told namesakes apart, so there only a photo's bytes count.
    """
    telling = np.setdiff1d(seen, table[data.split(TRAIN), 1:])
    return ~among(table, telling) & (np.diff(data.relation_offsets) > 0)


def read(*folders: str | Path) -> np.ndarray:
    """What the weights in some folders saw. Of a model on the Hub, nothing is known."""
    parts = [np.empty(0, np.uint64)]
    for path in filter(Path.exists, (Path(folder, FILE) for folder in folders)):
        try:
            parts.append(np.load(path).astype(np.uint64))
        except ValueError, EOFError:
            raise InputError(f"{path}: damaged; restore it with the rest of its folder") from None
    return merge(*parts)


def write(folder: Path, seen: np.ndarray) -> None:
    np.save(folder / FILE, seen)
