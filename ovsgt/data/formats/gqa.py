"""GQA (Hudson and Manning, 2019). Its `val` file is the test split, unless there is a `test`."""

from pathlib import Path
from typing import Any

import msgspec

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, VALIDATION
from ovsgt.data.formats.part import Part, with_photos
from ovsgt.data.formats.records import (
    Object,
    Pixel,
    Record,
    Relation,
    Side,
    decode,
    read_json,
    to_scenes,
)
from ovsgt.data.formats.sizes import mend_sizes
from ovsgt.data.formats.splits import split_files
from ovsgt.data.formats.strays import check_no_strays

LAYOUT = "{train,val,test}_sceneGraphs.json"


class _Relation(msgspec.Struct, gc=False):
    name: str
    object: str


class _Object(msgspec.Struct, gc=False):
    name: str
    x: Pixel
    y: Pixel
    w: Pixel
    h: Pixel
    relations: list[_Relation] = []


class _Image(msgspec.Struct, gc=False):
    width: Side
    height: Side
    objects: dict[str, _Object]


def _record(path: Path, key: str, raw: msgspec.Raw) -> Record:
    text, where = bytes(raw).decode(), f"{path}, image {key}"
    image = decode(text, _Image, where)
    indices = {identifier: index for index, identifier in enumerate(image.objects)}
    objects = image.objects.values()
    try:
        relations = [
            Relation(index, relation.name, indices[relation.object])
            for index, subject in enumerate(objects)
            for relation in subject.relations
        ]
    except KeyError as error:
        raise InputError(
            f"{where}: a relation points at no object ({error}); correct or remove it"
        ) from None
    if not relations:
        check_no_strays(decode(text, dict[str, Any], where), where)
    return Record(
        image=f"{key}.jpg",
        width=image.width,
        height=image.height,
        objects=[Object(label=o.name, box=(o.x, o.y, o.x + o.w, o.y + o.h)) for o in objects],
        relations=relations,
    )


def _part(root: Path, split: int, path: Path) -> Part:
    records = [_record(path, *item) for item in read_json(path, dict[str, msgspec.Raw]).items()]
    return mend_sizes(with_photos(path, split, to_scenes(records, path), root, "images"), root)


def read(root: Path) -> list[Part]:
    files = split_files(root, "{}_sceneGraphs.json")
    if files and TEST not in files:
        files[TEST] = files.pop(VALIDATION, root / "val_sceneGraphs.json")
    return [_part(root, *item) for item in files.items()]
