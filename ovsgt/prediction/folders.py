"""Finding the photos in what the user named."""

import mimetypes
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ovsgt.core.errors import InputError
from ovsgt.data.photos import SUFFIXES
from ovsgt.prediction import pictures
from ovsgt.prediction.ledger import stems_in
from ovsgt.prediction.seals import is_sealed
from ovsgt.runtime.files import utf8

ANNOTATED, EVENTS = "annotated.mp4", "events.csv"
VIDEOS = {
    *(".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"),
    *(".ogv", ".webm", ".wmv"),
}
# Raw photos and newer formats that not every system has a media type for.
UNREADABLE = {
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2", ".srw"),
    *(".dcm", ".exr", ".hdr", ".jp2", ".jxl", ".mpo", ".pdf", ".psd", ".qoi", ".tga", ".xcf"),
}


@dataclass(frozen=True)
class Photo:
    path: Path  # Absolute.
    root: Path  # The folder that the user named, or the photo's own.
    name: str  # Its path below the folder that holds all roots, as valid text.


def common_root(photos: Iterable[Photo]) -> Path:
    return Path(os.path.commonpath({photo.root for photo in photos}))


def find_photos(arguments: Sequence[Path], say: Callable[[str], None]) -> list[Photo]:
    """The files named, and the photos in the folders named. `say` is told what is skipped."""
    stems, seen = cache(stems_in), set[Path]()
    roots: dict[Path, Path] = {}

    def skip(path: object, reason: object) -> None:
        say(f"skipped {path}: {reason}")

    def is_drawing(path: Path) -> bool:
        if not pictures.NAME.fullmatch(path.name):
            return False
        folder = Path(os.path.realpath(path)).parent
        listed = folder.name in pictures.FOLDERS and path.stem in stems(folder.parent)
        return listed or is_sealed(path)

    for argument in arguments:
        path = Path(os.path.abspath(argument))  # noqa: PTH100 - a link keeps its own name
        if path.is_dir():
            for file in _walk(path, seen, skip):
                if file.suffix.lower() in SUFFIXES:
                    if not is_drawing(file):
                        roots.setdefault(file, path)
                elif file.suffix.lower() in VIDEOS:
                    if not is_annotated(file):
                        skip(file, "a video is read only if you name it")
                elif _is_media(file):
                    skip(file, "this format can't be read; save it as JPEG or PNG")
                elif not file.exists():
                    skip(file, "a link that leads nowhere")
        elif is_drawing(path):
            skip(path, "drawn by `ovsgt predict`")
        else:
            roots.setdefault(path, path.parent)
    if not roots:
        raise InputError(
            f"{', '.join(map(str, arguments))}: no photos there; name a photo or a folder of them"
        )
    common = os.path.commonpath(set(roots.values()))
    return [Photo(p, root, utf8(p.relative_to(common).as_posix())) for p, root in roots.items()]


def is_annotated(video: Path) -> bool:
    """Whether `ovsgt predict` drew it."""
    return video.name == ANNOTATED and video.with_name(EVENTS).exists()


def _is_media(path: Path) -> bool:
    kind = mimetypes.guess_type(f"file{path.suffix}")[0] or ""
    return kind.startswith(("image/", "video/")) or path.suffix.lower() in UNREADABLE


def _walk(top: Path, seen: set[Path], skip: Callable[[object, object], None]) -> Iterator[Path]:
    """The files at any depth, hidden ones aside. Links come last, and no folder comes twice."""
    links: list[Path] = []
    for name, subfolders, names in os.walk(top, onerror=lambda e: skip(e.filename, e.strerror)):
        folder = Path(name)
        if (real := folder.resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(n for n in subfolders if not n.startswith("."))
        below = (folder / n for n in subfolders)
        links += [
            path for path in below if path.is_symlink() and path.resolve() not in real.parents
        ]
        yield from (folder / n for n in sorted(names) if not n.startswith("."))
    for link in links:
        yield from _walk(link, seen, skip)
