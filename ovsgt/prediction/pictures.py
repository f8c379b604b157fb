"""The two JPEGs that an output folder holds for a photo: its drawn graph and its thumbnail."""

import io
import math
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from ovsgt.data.photos import read_photo
from ovsgt.prediction.seals import sealed
from ovsgt.runtime import files

FOLDERS = "pictures", "thumbnails"
NAME = re.compile(r".*-[0-9a-f]{8}\.jpg", re.DOTALL)
LONGEST_SIDE = 640


def ending(photo: Path, attempt: int = 0) -> str:
    """What parts the stems of equal names in different folders."""
    return "-" + files.digest(f"{photo}{attempt or ''}")[:8]


def plain_stem(path: Path) -> str:
    """One that any file system takes."""
    return re.sub(r"[^\w -]", "_", path.stem[:50])


def stems(photo: Path) -> Iterator[str]:
    """Names to choose from for a photo's JPEGs."""
    return (plain_stem(photo) + ending(photo, attempt) for attempt in count())


def paths(folder: Path, stem: str) -> list[Path]:
    return [folder / name / f"{stem}.jpg" for name in FOLDERS]


def jpeg(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "JPEG", quality=88)
    return sealed(buffer.getvalue())


def thumbnail(photo: Image.Image) -> bytes:
    least = math.ceil(max(photo.size) / LONGEST_SIDE)  # Pillow rounds a thinner side to nothing.
    small = photo.resize((max(photo.width, least), max(photo.height, least)))
    small.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return jpeg(small)


def is_thumbnail_of(stored: Path, photo: Path) -> bool:
    """Allows for the rounding of another JPEG library."""
    old = np.asarray(read_photo(stored), np.int16)
    new = np.asarray(Image.open(io.BytesIO(thumbnail(read_photo(photo)))), np.int16)
    return old.shape == new.shape and int(abs(old - new).max()) <= 8
