"""Photos as people have them, turned into upright RGB."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from ovsgt.core.errors import InputError

pillow_heif.register_heif_opener()

MAX_PIXELS = 160_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "HEIF", "AVIF", "TIFF", "BMP")
SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in FORMATS}
_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # The last bytes of a whole JPEG and a whole PNG.


@contextmanager
def _opened(path: Path | str) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path}: over {MAX_PIXELS // 10**6} megapixels; scale it down") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such photo; check the path") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{path}: not a readable photo ({error}); replace it") from None


def photo_size(path: Path) -> tuple[int, int]:
    """The upright (width, height). Only a file that may be cut short is decoded."""
    with _opened(path) as image, path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        if not file.read().endswith(_ENDINGS):
            image.load()
        turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


def to_rgb(image: Image.Image) -> Image.Image:
    """Apply the EXIF rotation, scale 16 bits to 8, and lay transparency over white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def read_photo(path: Path | str) -> Image.Image:
    """Decode a photo, upright and in RGB."""
    with _opened(path) as image:
        return to_rgb(image)


def as_photo(image: str | os.PathLike[str] | Image.Image | np.ndarray) -> Image.Image:
    """A path, a PIL image, or an array [H, W] or [H, W, 3 or 4] of bytes or of fractions."""
    if isinstance(image, str | os.PathLike):
        return read_photo(os.fspath(image))
    if not isinstance(image, Image.Image):
        array = np.asarray(image)
        if array.dtype.kind == "f" and ((array >= 0) & (array <= 1)).all():
            array = (array * 255).round().astype(np.uint8)
        shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
        if not shaped or array.dtype != np.uint8:
            raise InputError(
                f"image: an array of {array.dtype} and shape {array.shape}; give "
                "height × width × 3, as uint8 or as floats from 0 to 1"
            )
        image = Image.fromarray(array)
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise InputError(f"image: {image.width}×{image.height}; give 1 to {MAX_PIXELS:,} pixels")
    return to_rgb(image)
