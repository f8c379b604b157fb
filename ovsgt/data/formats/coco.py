"""COCO with relations, as SGG-Benchmark and its annotation tool write it."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ovsgt.core.errors import InputError
from ovsgt.data.formats.part import Part, with_photos
from ovsgt.data.formats.records import Object, Pixel, Record, Relation, Side, read_json, to_scenes
from ovsgt.data.formats.sizes import mend_sizes
from ovsgt.data.formats.splits import split_files

FILE = "_annotations.coco.json"
LAYOUT = f"{{train,val,test}}/{FILE} or {FILE}"

_Id = int | str  # 7 and "7" are the same id.


class _Image(msgspec.Struct, gc=False):
    id: _Id
    file_name: str
    width: Side | None = None
    height: Side | None = None


class _Category(msgspec.Struct):
    id: _Id
    name: str


class _Annotation(msgspec.Struct, gc=False):
    id: _Id
    image_id: _Id
    category_id: _Id
    bbox: tuple[Pixel, Pixel, Pixel, Pixel]  # x, y, width, height
    area: float | None = None
    iscrowd: int | bool = 0


class _Relation(msgspec.Struct, gc=False):
    image_id: _Id
    subject_id: _Id  # The ids of annotations, not places.
    object_id: _Id
    predicate_id: _Id
    id: _Id | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]
    rel_categories: list[_Category | str]
    rel_annotations: list[_Relation]


def _by_id(categories: Sequence[_Category | str]) -> dict[str, str]:
    """A plain word's id is its place, counted from 0, as in SGG-Benchmark."""
    listed = (_Category(i, c) if isinstance(c, str) else c for i, c in enumerate(categories))
    return {str(category.id): category.name for category in listed}


def _part(root: Path, split: int, path: Path) -> Part:
    file = read_json(path, _File)
    names, predicates = _by_id(file.categories), _by_id(file.rel_categories)
    records = {
        str(i.id): Record(image=i.file_name, width=i.width, height=i.height, objects=[])
        for i in file.images
    }
    indices: dict[str, dict[str, int]] = {image: {} for image in records}
    try:
        for item in file.annotations:
            x, y, width, height = item.bbox
            image, name = str(item.image_id), names[str(item.category_id)]
            indices[image][str(item.id)] = len(records[image].objects)
            records[image].objects.append(Object(label=name, box=(x, y, x + width, y + height)))
        for item in file.rel_annotations:
            image, predicate = str(item.image_id), predicates[str(item.predicate_id)]
            ends = indices[image][str(item.subject_id)], indices[image][str(item.object_id)]
            records[image].relations.append(Relation(ends[0], predicate, ends[1]))
    except KeyError:
        raise InputError(
            f"{path}, record {msgspec.json.encode(item).decode()}: an id points at no image, "
            "category or annotation of that image; correct or remove the record"
        ) from None
    listed = len(file.images), len(file.annotations), len(file.categories), len(file.rel_categories)
    if listed != (len(records), sum(map(len, indices.values())), len(names), len(predicates)):
        raise InputError(
            f"{path}: two images, annotations or categories share an id; give each its own"
        )
    scenes, folder = to_scenes(list(records.values()), path), path.parent.relative_to(root)
    return mend_sizes(with_photos(path, split, scenes, root, folder.as_posix()), root)


def read(root: Path) -> list[Part]:
    return [_part(root, *item) for item in split_files(root, "{}/" + FILE, FILE).items()]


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
