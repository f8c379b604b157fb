"""A folder of YOLO's text files: a file for each photo, and a line for each box.

A line is `class cx cy w h`, in fractions of the photo. A score, a track id or both may follow.
"""

from pathlib import Path

import msgspec
from ruamel.yaml import YAML, YAMLError

from ovsgt.core.errors import InputError
from ovsgt.data.formats.records import Object, Record
from ovsgt.runtime.files import open_text

CLASS_FILES = "classes.txt", "obj.names", "data.yaml"
REACH = 2  # A box may cross the photo's edge, but beyond this its numbers are no fractions.


class _Yaml(msgspec.Struct):
    names: list[str | int] | dict[int, str | int]


def find_classes(folder: Path) -> Path | None:
    """The list of names in the folder, or up to two above it, where exporters put it."""
    places = (folder, *folder.resolve().parents[:2])
    return next(filter(Path.is_file, (p / name for p in places for name in CLASS_FILES)), None)


def read_classes(path: Path) -> dict[int, str]:
    """A name a line, or the `names` of Ultralytics' YAML."""
    with open_text(path) as file:
        if path.suffix.lower() not in (".yaml", ".yml"):
            return dict(enumerate(line.strip() for line in file.read().strip().splitlines()))
        try:
            names = msgspec.convert(YAML(typ="safe").load(file), _Yaml).names
        except YAMLError, msgspec.ValidationError:
            raise InputError(f"{path}: not YAML with `names`; list the classes there") from None
    return {
        n: str(name) for n, name in (enumerate(names) if isinstance(names, list) else names.items())
    }


def _object(fields: list[str], has_track: bool, names: dict[int, str] | None, where: str) -> Object:
    try:
        track = int(fields.pop()) if has_track or len(fields) == 7 else None
        number, x, y, width, height, *extras = map(float, fields)
        if not (number.is_integer() and len(extras) < 2 and all(0 <= e <= 1 for e in extras)):
            raise ValueError
    except ValueError:
        raise InputError(
            f"{where}: no box; write `class cx cy w h`, then any score up to 1, then any track id"
        ) from None
    if not all(abs(value) <= REACH for value in (x, y, width, height)):
        raise InputError(f"{where}: the box is not in fractions of the photo; divide by its size")
    if names and int(number) not in names:
        raise InputError(f"{where}: class {number:.0f} is not among the {len(names)} names; add it")
    return Object(
        label=names[int(number)] if names else None,
        box=(x - width / 2, y - height / 2, x + width / 2, y + height / 2),
        score=extras[0] if extras else None,
        track=track,
    )


def label_files(folder: Path) -> dict[str, Path]:
    """By the path of their photo below the folder, without its suffix."""
    paths = folder.rglob("*.txt", case_sensitive=False, recurse_symlinks=True)
    kept = (path for path in paths if path.name not in CLASS_FILES)
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in kept}


def read_record(path: Path, names: dict[int, str] | None, size: tuple[int, int]) -> Record:
    """One photo's boxes, in its pixels."""
    with open_text(path) as file:
        lines = {n: fields for n, line in enumerate(file, 1) if (fields := line.split())}
    # A sixth column of whole numbers that never repeat holds track ids, and any other holds scores.
    tracks = {fields[5] for fields in lines.values() if len(fields) == 6 and fields[5].isdecimal()}
    objects = [
        _object(fields, len(tracks) == len(lines), names, f"{path}, line {n}")
        for n, fields in lines.items()
    ]
    for item in objects:
        x1, y1, x2, y2 = item.box
        item.box = x1 * size[0], y1 * size[1], x2 * size[0], y2 * size[1]
    return Record(image=path.name, objects=objects)
