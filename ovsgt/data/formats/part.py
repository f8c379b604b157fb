"""What every reader returns, and the search for its photos."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePath, PurePosixPath

import numpy as np

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import Scenes
from ovsgt.data.photos import SUFFIXES, photo_size
from ovsgt.runtime.progress import progress


@dataclass(frozen=True)
class Part:
    """The images that one file gives to one split."""

    source: Path
    split: int
    scenes: Scenes
    photos: list[str]  # Paths below the data set's folder; "" where the photo is missing.
    photo_sizes: np.ndarray  # [I, 2] upright; 0 where the photo is missing
    folders: Sequence[Path]  # Where the photos were looked for.
    notes: Sequence[str] = ()  # What was mended, for people.
    min_uses: int = 0  # The format's default for `data.min_uses`.


def _stem(path: PurePath) -> str:
    """Accents are composed, since file systems differ in that."""
    return unicodedata.normalize("NFC", path.stem)


def find_photos(
    source: Path, root: Path, images: Sequence[str], folders: Sequence[str]
) -> tuple[list[str], np.ndarray]:
    """Look for each image in `folders`, under its own extension or else under another.

    Returns the paths below `root`, and the photos' upright sizes [I, 2]: "" and 0 where missing.
    """

    @cache
    def by_stem(folder: PurePosixPath) -> dict[str, str]:
        listed = sorted((root / folder).glob("*.*"))
        return {_stem(file): file.name for file in listed if file.suffix.lower() in SUFFIXES}

    def find(image: str) -> str:
        name = PurePosixPath(image.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts or ":" in image[:2] or "\0" in image:
            raise InputError(f"{source}, image {image}: name a photo inside {root / folders[0]}")
        paths = [PurePosixPath(folder, name) for folder in folders]
        for path in paths:
            if (root / path).is_file():
                return str(path)
        for path in paths:
            if other := by_stem(path.parent).get(_stem(path)):
                return str(path.parent / other)
        return ""

    photos = [find(image) for image in images]
    sizes = [
        photo_size(root / photo) if photo else (0, 0)
        for photo in progress(photos, "Checking photos", unit="photo")
    ]
    return photos, np.array(sizes, dtype=np.int32).reshape(-1, 2)


def differ(stated: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Which of the sizes [I, 2] disagree. A side of 0 is unknown."""
    return ((stated > 0) & (real > 0) & (stated != real)).any(axis=1)


def check_sizes(source: object, scenes: Scenes, sizes: np.ndarray) -> None:
    """Refuse an annotated size that is not the photo's."""
    for image in np.flatnonzero(differ(scenes.sizes, sizes))[:1]:
        stated, real = ("×".join(map(str, size[image])) for size in (scenes.sizes, sizes))
        raise InputError(
            f"{source}, image {scenes.images[image]}: annotated as {stated} but the upright photo "
            f"is {real}; give the size and the boxes in the photo's pixels"
        )


def with_sizes(scenes: Scenes, sizes: np.ndarray) -> Scenes:
    """Fill in the sizes that the annotations leave out."""
    return replace(scenes, sizes=np.where(scenes.sizes > 0, scenes.sizes, sizes).astype(np.int32))


def with_photos(source: Path, split: int, scenes: Scenes, root: Path, *folders: str) -> Part:
    """Join annotations to their photos, which supply any size that the annotations leave out."""
    photos, sizes = find_photos(source, root, scenes.images, folders)
    searched = [root / folder for folder in folders]
    return Part(source, split, with_sizes(scenes, sizes), photos, sizes, searched)
