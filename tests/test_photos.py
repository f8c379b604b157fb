import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from ovsgt.core.errors import InputError
from ovsgt.data import photos
from tests.helpers import DEMO

PHOTO = Image.open(DEMO / "images" / "train-000.png").convert("RGB")


def check(path, expected=PHOTO):
    assert photos.photo_size(path) == expected.size
    difference = np.asarray(photos.read_photo(path), dtype=float) - np.asarray(
        expected.convert("RGB")
    )
    assert np.abs(difference).mean() < 2.5


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
        ("PNG", "RGBA"),
        ("WEBP", "RGB"),
        ("GIF", "RGB"),
        ("HEIF", "RGB"),
        ("TIFF", "RGB"),
    ],
)
def test_each_format_reads_alike_whatever_its_extension(tmp_path, kind, mode):
    PHOTO.convert(mode).save(
        tmp_path / "photo.JPG", kind, quality=95
    ) if kind != "TIFF" else PHOTO.save(tmp_path / "photo.JPG", kind)
    check(tmp_path / "photo.JPG")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIF"])
def test_exif_rotation_is_applied(tmp_path, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    PHOTO.transpose(Image.Transpose.ROTATE_90).save(
        tmp_path / "a", kind, exif=exif.tobytes(), quality=95
    )
    check(tmp_path / "a")


def test_grey_of_8_and_16_bits(tmp_path):
    grey = PHOTO.convert("L")
    for image in grey, Image.fromarray(np.asarray(grey).astype(np.uint16) * 257):
        image.save(tmp_path / "a.png")
        check(tmp_path / "a.png", grey)


def test_transparency_is_white(tmp_path):
    Image.new("RGBA", (1, 1)).save(tmp_path / "a.png")
    check(tmp_path / "a.png", Image.new("RGB", (1, 1), "white"))


@pytest.mark.parametrize("reader", [photos.photo_size, photos.read_photo])
def test_broken_and_huge_photos_are_refused(tmp_path, reader):
    PHOTO.save(path := tmp_path / "a.jpg")
    for content in path.read_bytes()[:3000], b"", b"text":
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"a\.jpg: not a readable photo"):
            reader(path)
    Image.new("1", (13000, 13000)).save(path, "PNG")
    with pytest.raises(InputError, match="over 160 megapixels"):
        reader(path)


GREY = np.arange(40, 200, dtype=np.uint8).reshape(10, 16)


@pytest.mark.parametrize(
    ("dtype", "factor", "grey"),
    [
        (np.float32, 1 / 255, GREY),
        (np.float32, 1, GREY),
        (np.float32, 257, GREY),
        (np.int32, 1, GREY),
        (np.int32, 256, GREY),
        (np.uint16, 1, GREY),
        (np.uint16, 4, GREY),
        (np.uint16, 16, GREY),
        (np.uint16, 257, GREY // 20),  # A dark photo stays dark.
    ],
)
def test_deep_grey_reads_as_its_8_bit_photo(tmp_path, dtype, factor, grey):
    values = (grey.astype(float) * factor).astype(dtype)
    Image.fromarray(values).save(path := tmp_path / "a.tif")
    assert photos.photo_size(path) == (16, 10)
    for image in path, Image.fromarray(values), values, np.dstack([values] * 3):
        assert np.array_equal(photos.as_photo(image), np.dstack([grey] * 3))


@pytest.mark.parametrize(
    "values",
    [
        np.float32([[-2.1, 2.6]]),
        np.float32([[0, 7]]),
        np.float32([[0, np.nan]]),
        np.int32([[0, 2**30]]),
        np.int32([[-1000, 3000]]),
    ],
)
def test_values_on_an_unknown_scale_are_refused(tmp_path, values):
    Image.fromarray(values).save(path := tmp_path / "a.tif")
    with pytest.raises(InputError, match=r"a\.tif: values from .* no known scale"):
        photos.photo_size(path)
    with pytest.raises(InputError, match=r"image: values from .* no known scale"):
        photos.as_photo(values)


def test_deep_colour_is_read_unless_it_would_be_black(tmp_path):
    def write(factor):  # Pillow cannot write a PNG with three channels of 16 bits.
        rows = (np.dstack([GREY] * 3).astype(int) * factor).astype(">u2")
        header = b"IHDR" + struct.pack(">2I5B", 16, 10, 16, 2, 0, 0, 0)
        pixels = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
        chunks = [
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in (header, pixels, b"IEND")
        ]
        (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
        return tmp_path / "a.png"

    check(write(257), Image.fromarray(GREY))
    for reader in photos.photo_size, photos.read_photo:
        with pytest.raises(InputError, match="save it with 8 bits"):
            reader(write(16))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tensor_that_requires_grad_is_a_photo(dtype):
    tensor = torch.tensor([[[0, 0.25, 1]]], dtype=dtype, requires_grad=True)
    assert photos.as_photo(tensor).getpixel((0, 0)) == (0, 64, 255)
