"""GQA (Hudson and Manning, 2019). Its `val` file is the test split."""

from pathlib import Path

import msgspec

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, TRAIN
from ovsgt.data.formats.part import Part, with_photos
from ovsgt.data.formats.records import Object, Pixel, Record, Relation, Side, read_json, to_scenes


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


def _record(path: Path, key: str, image: _Image) -> Record:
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
            f"{path}, image {key}: a relation points at no object ({error}); correct or remove it"
        ) from None
    return Record(
        image=f"{key}.jpg",
        width=image.width,
        height=image.height,
        objects=[Object(label=o.name, box=(o.x, o.y, o.x + o.w, o.y + o.h)) for o in objects],
        relations=relations,
    )


def read(root: Path) -> list[Part]:
    parts = []
    for split, name in (TRAIN, "train"), (TEST, "val"):
        path = root / f"{name}_sceneGraphs.json"
        records = [_record(path, *item) for item in read_json(path, dict[str, _Image]).items()]
        parts.append(with_photos(path, split, to_scenes(records, path), root, "images"))
    return parts
