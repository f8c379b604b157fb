"""The project's own format: one record a line, for data, predictions and scoring alike."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import Scenes
from ovsgt.data.formats.part import Part, check_sizes, with_photos
from ovsgt.data.formats.records import Record, check_box_convention, decode, to_scenes
from ovsgt.data.formats.splits import split_files
from ovsgt.data.formats.strays import check_no_strays
from ovsgt.runtime.files import open_text

LAYOUT = "{train,val,test}.jsonl or graphs.jsonl"
MAX_LINE = 64 * 2**20


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, and where it is."""
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), start=1):
            where = f"{path}, line {number}"
            if len(line) == MAX_LINE:
                raise InputError(f"{where}: over {MAX_LINE >> 20} MB; write one image a line")
            if line.startswith("[") or line.strip() == "{":
                raise InputError(f"{where}: JSON rather than JSON Lines; write one image a line")
            if line.strip():
                yield line, where


def read_records(path: Path) -> Iterator[Record]:
    """The records of a file that needs no relations, such as a user's boxes."""
    return (decode(line, Record, where) for line, where in _lines(path))


def read_graphs(path: Path) -> Iterator[Record]:
    """The records of a file that is read for its relations."""
    problem = "the file is empty; write one image a line"
    has_key = False
    for line, where in _lines(path):
        record = decode(line, Record, where)
        if record.relations:
            has_key = True
        else:
            fields = decode(line, dict[str, Any], where)
            check_no_strays(fields, where)
            has_key |= "relations" in fields
        problem = 'no record has "relations"; list them under that key'
        yield record
    if not has_key:
        raise InputError(f"{path}: {problem}")


def encode(records: Iterable[Record]) -> bytes:
    return msgspec.json.Encoder().encode_lines(records)


def read_scenes(path: Path, *, named: bool = True) -> Scenes:
    scenes = to_scenes(list(read_graphs(path)), path, named=named)
    check_box_convention(scenes, path)
    return scenes


def _part(root: Path, split: int, path: Path) -> Part:
    part = with_photos(path, split, to_scenes(list(read_graphs(path)), path), root, "images")
    check_sizes(path, part.scenes, part.photo_sizes)
    check_box_convention(part.scenes, path)
    return part


def read(root: Path) -> list[Part]:
    return [_part(root, *item) for item in split_files(root, "{}.jsonl", "graphs.jsonl").items()]
