"""Photos as people have them, turned into upright RGB."""

import io
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from ovsgt.core.errors import InputError

pillow_heif.register_heif_opener()

MAX_PIXELS = 160_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "HEIF", "AVIF", "TIFF", "BMP")
SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in FORMATS}
_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # The last bytes of a whole JPEG and a whole PNG.


type PhotoLike = str | os.PathLike[str] | bytes | BinaryIO | Image.Image | np.ndarray


def name_of(image: object) -> str:
    """The path of a photo that has one."""
    path = getattr(image, "name", None) if hasattr(image, "read") else image
    return os.fspath(path) if isinstance(path, str | os.PathLike) else "image"


@contextmanager
def _opened(source: Path | str | BinaryIO) -> Iterator[Image.Image]:
    path = name_of(source)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(source, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path}: over {MAX_PIXELS // 10**6} megapixels; scale it down") from None
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: no such photo; check the path") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{path}: not a readable photo ({error}); replace it") from None


def _turned(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)


def is_turned(path: Path) -> bool:
    """Whether the photo is stored on its side."""
    with _opened(path) as image:
        return _turned(image)


def photo_size(path: Path) -> tuple[int, int]:
    """The upright (width, height). Only a file that may be cut short or refused is decoded."""
    with _opened(path) as image, path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        if _is_deep_grey(image) or _is_deep_colour(image):
            return to_rgb(image, path).size
        if not file.read().endswith(_ENDINGS):
            image.load()
        return (image.height, image.width) if _turned(image) else image.size


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _is_deep_colour(image: Image.Image) -> bool:
    """Whether a file not yet decoded has 16-bit channels, of which Pillow keeps the top 8 bits."""
    layouts = (str(tile.args) for tile in getattr(image, "tile", ()))
    return not _is_deep_grey(image) and any(re.search(";16[BLN]", layout) for layout in layouts)


def _to_bytes(values: np.ndarray, where: object) -> np.ndarray:
    """Scale to 8 bits from fractions, or from the least usual depth that holds the values."""
    low, high = float(values.min()), float(values.max())
    is_float = values.dtype.kind == "f"
    if low >= -0.1 and high <= 1.25:  # Resampling overshoots a little.
        return (values.clip(0, 1) * 255.0).round().astype(np.uint8)
    if not (low >= -0.1 * high * is_float and (32 if is_float else 0) <= high < 2**16):
        raise InputError(
            f"{where}: values from {low:g} to {high:g} are on no known scale; "
            "give them from 0 to 1, or from 0 to 255"
        )
    if is_float and high <= 1.25 * 255:
        return values.clip(0, 255).round().astype(np.uint8)
    levels = values.clip(0).astype(np.uint16)
    widened = not (levels % 257).any()  # From 8 bits, however dark.
    depth = next(bits for bits in (8, 10, 12, 14, 16) if high < 2**bits)
    return (levels >> (8 if widened else depth - 8)).astype(np.uint8)


def to_rgb(image: Image.Image, where: object = "image") -> Image.Image:
    """Apply the EXIF rotation, scale to 8 bits, and lay transparency over white."""
    if _is_deep_colour(image) and np.asarray(image)[..., :3].max() < 64:
        raise InputError(f"{where}: its colours use few of their 16 bits; save it with 8 bits")
    image = ImageOps.exif_transpose(image)
    if _is_deep_grey(image):
        image = Image.fromarray(_to_bytes(np.asarray(image), where))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def read_photo(source: Path | str | BinaryIO) -> Image.Image:
    """Decode a photo, upright and in RGB."""
    with _opened(source) as image:
        return to_rgb(image, name_of(source))


def as_array(value: Any) -> np.ndarray:
    """An array from anything like one, such as tensors that require grad or lie on a GPU."""
    if isinstance(value, list | tuple):
        return np.array([as_array(item) for item in value])
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value  # NumPy has no bfloat16.
    return np.asarray(value)


def as_photo(image: PhotoLike) -> Image.Image:
    """A file by its path, open or as bytes; a PIL image; or an array [H, W] or [H, W, 3 or 4]."""
    if isinstance(image, str | os.PathLike):
        return read_photo(os.fspath(image))
    if isinstance(image, io.TextIOBase):
        raise InputError(f'{name_of(image)}: opened as text; open it with "rb"')
    if isinstance(image, bytes | bytearray | memoryview):
        return read_photo(io.BytesIO(image))
    if hasattr(image, "read"):
        return read_photo(cast(BinaryIO, image))
    if not isinstance(image, Image.Image):
        array = as_array(image)
        shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
        if not (shaped and array.size and array.dtype.kind in "buif"):
            raise InputError(
                f"image: an array of {array.dtype} and shape {array.shape}; give "
                "height × width × 3, as uint8 or as floats from 0 to 1"
            )
        image = Image.fromarray(array if array.dtype == np.uint8 else _to_bytes(array, "image"))
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise InputError(f"image: {image.width}×{image.height}; give 1 to {MAX_PIXELS:,} pixels")
    return to_rgb(image)
