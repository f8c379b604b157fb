"""Fetch a public data set into a folder that `data.root` accepts."""

import hashlib
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from ovsgt.core.errors import InputError
from ovsgt.data.transfer import transfer, unavailable
from ovsgt.runtime import files
from ovsgt.runtime.progress import progress

WHOLE = ".whole"  # Marks a folder of photos whose archive was unpacked to its end.


@dataclass(frozen=True)
class Source:
    """One download: an archive if it has `members`, else a file of the data set itself."""

    url: str
    sha256: str | None
    megabytes: float | None
    members: tuple[str, ...] = ()  # The names to unpack, at any depth. Each must match a file.
    photos: str = ""  # The folder for its members, if they are photos.

    @property
    def name(self) -> str:
        return PurePosixPath(self.url).name


_VRD = (
    "https://raw.githubusercontent.com/StanfordVL/ReferringRelationships/"
    "c479ec870763afb879cd98fb98da85e97e9b7a4d/data/VRD/"
)
_GQA = "https://downloads.cs.stanford.edu/nlp/data/gqa/"
_VG = "https://cs.stanford.edu/people/rak248/VG_100K_2/"
_VG_GRAPHS = "https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset/"
_VG_PHOTOS = [
    Source(
        _VG + "images.zip",
        "51c682d2721f880150720bb416e0346a4c787e4c55d7f80dfd1bd3f73ba81646",
        9_700,
        ("*.jpg",),
        "VG_100K",
    ),
    Source(
        _VG + "images2.zip",
        "99da1a0ddf87011319ff3b05cf9176ffee2731cc3c52951162d9ef0d68e3cfb5",
        5_500,
        ("*.jpg",),
        "VG_100K_2",
    ),
]
DATA_SETS = {
    "vrd": [
        Source(
            _VRD + "annotations_test.json",
            "f3dc50010f4d3149ccc79a568c89ad46a617c9cb2c7f773d7ac0aed163eaf9c9",
            1.049,
        ),
        Source(
            _VRD + "annotations_train.json",
            "2e7404157ffc2022fb7230baf2ffd453d5a4dc5875cd5adbc688002a7d401d6c",
            4.175,
        ),
        Source(
            _VRD + "objects.json",
            "1c57d1730f9991ec8e11ee6dd42e05cb1497ced2126bb93feda91dd4fe627ef3",
            0.001,
        ),
        Source(
            _VRD + "predicates.json",
            "b16fc9f3ec075d0deb72cbaf251fdb39b9bc200624b8e51122f1c6e1b886287a",
            0.001,
        ),
        Source(
            _VRD + "test_image_metadata.json",
            "5559948643a3b6b5e81ddcca798075999ccefc2cd8c96fcb8443dd9d17977686",
            0.063,
        ),
        Source(
            _VRD + "train_image_metadata.json",
            "f41ad05096683338f05482046e1a74f001053a3e3bbff83214ef6bb456da5578",
            0.251,
        ),
    ],
    "gqa": [
        Source(
            _GQA + "sceneGraphs.zip",
            "59f6a3f6ac5227bac6cc615508e542dd546e309c7dbbdb666de05e42d7c51989",
            45,
            ("train_sceneGraphs.json", "val_sceneGraphs.json"),
        ),
        Source(_GQA + "images.zip", None, 20_000, ("*.jpg",), "images"),
    ],
    "vg150": [
        Source(
            "https://huggingface.co/JosephZ/OvSGTR/resolve/main/vg_data.tar.gz",
            None,
            None,
            ("VG-SGG*.h5", "VG-SGG-dicts*.json", "image_data.json"),
        ),
        *_VG_PHOTOS,
    ],
    "vg": [
        Source(_VG_GRAPHS + "scene_graphs.json.zip", None, 114, ("scene_graphs.json",)),
        Source(_VG_GRAPHS + "image_data.json.zip", None, None, ("image_data.json",)),
        Source(_VG_GRAPHS + "object_alias.txt", None, 0.06),
        Source(_VG_GRAPHS + "relationship_alias.txt", None, 0.122),
        *_VG_PHOTOS,
    ],
}


def store_of(folder: Path) -> Path:
    """Downloads lie beside the data set, because DVC reads every file inside it."""
    return folder.with_name(f"{folder.name}-downloads")


def size(sources: Sequence[Source]) -> str:
    """How much there is to fetch, for people."""
    total = sum(source.megabytes or 0 for source in sources)
    parts = [f"{total / 1000:.1f} GB" if total >= 1000 else f"{total:.0f} MB"] if total else []
    parts += [f"{s.name}, whose size is not known" for s in sources if s.megabytes is None]
    return " and ".join(parts)


def download(sources: Sequence[Source], folder: Path) -> None:
    """Fetch and unpack what is not there yet. A file that is in `folder` is never replaced."""
    files.make_private(folder)
    for source in sources:
        target = folder / source.photos
        if _missing(source, target) or (source.photos and not (target / WHOLE).exists()):
            files.make_private(target)
            _unpack(source, _fetch(source, folder), target)


def _unpack(source: Source, path: Path, target: Path) -> None:
    try:
        for name, content in progress(_contents(source, path), "Unpacking"):
            matches = any(map(name.match, source.members or [source.name]))
            # Only the last part of a member's name is used, so nothing can leave `target`.
            if matches and not name.name.startswith(".") and not (target / name.name).exists():
                with files.atomic(target / name.name) as partial, partial.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise InputError(f"{path}: not a whole archive ({error}); delete it") from None
    for member in _missing(source, target):
        raise InputError(f"{path} holds no {member}; find that file, and put it in {target}")
    if source.photos:
        (target / WHOLE).touch()


def _missing(source: Source, target: Path) -> list[str]:
    return [member for member in source.members or [source.name] if not any(target.glob(member))]


def _is_genuine(source: Source, path: Path) -> bool:
    with path.open("rb") as file:
        return not source.sha256 or hashlib.file_digest(file, "sha256").hexdigest() == source.sha256


def _fetch(source: Source, folder: Path) -> Path:
    path = store_of(folder) / source.name
    if path.exists():
        if not _is_genuine(source, path):
            raise InputError(
                f"{path}: its SHA-256 is not {source.sha256}; delete it, or if you trust it, "
                f"unpack it into {folder / source.photos} yourself"
            )
        return path
    files.make_private(path.parent)
    transfer(source.url, path)
    if not _is_genuine(source, path):
        path.unlink()
        raise unavailable(source.url, f"its SHA-256 is not {source.sha256}", path)
    return path


def _contents(source: Source, path: Path) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """The names and bytes of a download's plain files."""
    if not source.members:
        with path.open("rb") as file:
            yield PurePosixPath(source.name), file
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    with archive.open(entry) as content:
                        yield PurePosixPath(entry.filename), content
    else:
        with tarfile.open(path) as tar:
            for member in tar:
                if member.isfile() and (stream := tar.extractfile(member)):
                    yield PurePosixPath(member.name.replace("\\", "/")), stream
