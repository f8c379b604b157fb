"""What every reader returns, and the search for its photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath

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


def find_photos(
    source: Path, root: Path, images: Sequence[str], folders: Sequence[str]
) -> tuple[list[str], np.ndarray]:
    """Look for each image in `folders`, under its own extension or else under another.

    Returns the paths below `root`, and the photos' upright sizes [I, 2]: "" and 0 where missing.
    """

    @cache
    def by_stem(folder: PurePosixPath) -> dict[str, str]:
        listed = sorted((root / folder).glob("*.*"))
        return {file.stem: file.name for file in listed if file.suffix.lower() in SUFFIXES}

    def find(image: str) -> str:
        name = PurePosixPath(image.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts or ":" in image[:2] or "\0" in image:
            raise InputError(f"{source}, image {image}: name a photo inside {root / folders[0]}")
        paths = [PurePosixPath(folder, name) for folder in folders]
        for path in paths:
            if (root / path).is_file():
                return str(path)
        for path in paths:
            if other := by_stem(path.parent).get(path.stem):
                return str(path.parent / other)
        return ""

    photos = [find(image) for image in images]
    sizes = [
        photo_size(root / photo) if photo else (0, 0)
        for photo in progress(photos, "Checking photos", unit="photo")
    ]
    return photos, np.array(sizes, dtype=np.int32).reshape(-1, 2)


def check_sizes(source: object, scenes: Scenes, sizes: np.ndarray) -> None:
    """Refuse an annotated size that is not the photo's. A size of 0 is unknown."""
    differs = (scenes.sizes > 0) & (sizes > 0) & (scenes.sizes != sizes)
    for image in np.flatnonzero(differs.any(axis=1))[:1]:
        stated, real = ("×".join(map(str, size[image])) for size in (scenes.sizes, sizes))
        raise InputError(
            f"{source}, image {scenes.images[image]}: annotated as {stated} but the upright photo "
            f"is {real}; give the size and the boxes in the photo's pixels"
        )


def with_photos(source: Path, split: int, scenes: Scenes, root: Path, folder: str) -> Part:
    """Join annotations to their photos, which supply any size that the annotations leave out."""
    photos, sizes = find_photos(source, root, scenes.images, [folder])
    check_sizes(source, scenes, sizes)
    sizes = np.where(sizes > 0, sizes, scenes.sizes)
    return Part(source, split, replace(scenes, sizes=sizes), photos)
