"""COCO with relations, as SGG-Benchmark and its annotation tool write it."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, TRAIN, VALIDATION
from ovsgt.data.formats.part import Part, with_photos
from ovsgt.data.formats.records import Object, Pixel, Record, Relation, Side, read_json, to_scenes

FILE = "_annotations.coco.json"


class _Image(msgspec.Struct, gc=False):
    id: int
    file_name: str
    width: Side | None = None
    height: Side | None = None


class _Category(msgspec.Struct):
    id: int
    name: str


class _Annotation(msgspec.Struct, gc=False):
    id: int
    image_id: int
    category_id: int
    bbox: tuple[Pixel, Pixel, Pixel, Pixel]  # x, y, width, height
    area: float | None = None
    iscrowd: int | bool = 0


class _Relation(msgspec.Struct, gc=False):
    image_id: int
    subject_id: int  # The ids of annotations, not places.
    object_id: int
    predicate_id: int
    id: int | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]
    rel_categories: list[_Category]
    rel_annotations: list[_Relation]


def _part(root: Path, folder: str, split: int) -> Part:
    path = root / folder / FILE
    file = read_json(path, _File)
    names = {category.id: category.name for category in file.categories}
    predicates = {category.id: category.name for category in file.rel_categories}
    records = {
        image.id: Record(image=image.file_name, width=image.width, height=image.height, objects=[])
        for image in file.images
    }
    indices: dict[tuple[int, int], int] = {}
    try:
        for item in file.annotations:
            x, y, width, height = item.bbox
            objects = records[item.image_id].objects
            indices[item.image_id, item.id] = len(objects)
            objects.append(Object(label=names[item.category_id], box=(x, y, x + width, y + height)))
        for item in file.rel_annotations:
            ends = indices[item.image_id, item.subject_id], indices[item.image_id, item.object_id]
            relation = Relation(ends[0], predicates[item.predicate_id], ends[1])
            records[item.image_id].relations.append(relation)
    except KeyError:
        raise InputError(
            f"{path}, record {msgspec.json.encode(item).decode()}: an id points at no image, "
            "category or annotation of that image; correct or remove the record"
        ) from None
    if len(records) < len(file.images) or len(indices) < len(file.annotations):
        raise InputError(f"{path}: two images or two annotations share an id; give each its own")
    return with_photos(path, split, to_scenes(list(records.values()), path), root, folder)


def read(root: Path) -> list[Part]:
    folders = {"train": TRAIN, "val": VALIDATION, "valid": VALIDATION, "test": TEST}
    return [_part(root, *item) for item in folders.items() if (root / item[0] / FILE).exists()]


def read_unsplit(root: Path) -> list[Part]:
    return [_part(root, ".", TRAIN)]


def encode(records: Sequence[Record]) -> bytes:
    """Write records as one COCO file, with ids from 1."""
    names: dict[str, int] = {}
    predicates: dict[str, int] = {}
    file = _File([], [], [], [], [])
    for image, record in enumerate(records, start=1):
        file.images.append(_Image(image, record.image, record.width, record.height))
        first = len(file.annotations) + 1
        for index, item in enumerate(record.objects):
            x1, y1, x2, y2 = item.box
            category = names.setdefault(item.label or "", len(names) + 1)
            box = (x1, y1, x2 - x1, y2 - y1)
            file.annotations.append(
                _Annotation(first + index, image, category, box, box[2] * box[3])
            )
        for relation in record.relations:
            predicate = predicates.setdefault(relation.predicate, len(predicates) + 1)
            ends = first + relation.subject, first + relation.object
            number = len(file.rel_annotations) + 1
            file.rel_annotations.append(_Relation(image, *ends, predicate, number))
    file.categories = [_Category(number, name) for name, number in names.items()]
    file.rel_categories = [_Category(number, name) for name, number in predicates.items()]
    return msgspec.json.encode(file)
