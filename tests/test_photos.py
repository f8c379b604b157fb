import numpy as np
import pytest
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
