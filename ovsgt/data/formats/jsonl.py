"""The project's own format: one record a line, for data, predictions and scoring alike."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, TRAIN, VALIDATION, Scenes
from ovsgt.data.formats.part import Part, with_photos
from ovsgt.data.formats.records import Record, check_box_convention, decode, to_scenes
from ovsgt.runtime.files import open_text

MAX_LINE = 64 * 2**20


def read_records(path: Path) -> Iterator[Record]:
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), start=1):
            where = f"{path}, line {number}"
            if len(line) == MAX_LINE:
                raise InputError(f"{where}: over {MAX_LINE >> 20} MB; write one image a line")
            if line.strip():
                yield decode(line, Record, where)


def encode(records: Iterable[Record]) -> bytes:
    return msgspec.json.Encoder().encode_lines(records)


def read_scenes(path: Path, *, named: bool = True) -> Scenes:
    scenes = to_scenes(list(read_records(path)), path, named=named)
    check_box_convention(scenes, path)
    return scenes


def _part(path: Path, split: int) -> Part:
    return with_photos(path, split, read_scenes(path), path.parent, "images")


def read(root: Path) -> list[Part]:
    files = {TRAIN: "train.jsonl", VALIDATION: "val.jsonl", TEST: "test.jsonl"}
    return [_part(root / name, split) for split, name in files.items() if (root / name).exists()]


def read_unsplit(root: Path) -> list[Part]:
    return [_part(root / "graphs.jsonl", TRAIN)]
