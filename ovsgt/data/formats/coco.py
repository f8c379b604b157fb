"""COCO with relations, as SGG-Benchmark and its annotation tool write it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import UNSET, UnsetType

from ovsgt.core.errors import InputError
from ovsgt.data.formats.part import Part, with_photos
from ovsgt.data.formats.records import (
    Object,
    Pixel,
    Record,
    Relation,
    Score,
    Side,
    read_json,
    to_scenes,
)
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


class Box(msgspec.Struct, gc=False):
    """What an annotation shares with a detector's result."""

    image_id: _Id
    category_id: _Id
    bbox: tuple[Pixel, Pixel, Pixel, Pixel]  # x, y, width, height
    score: Score | UnsetType | None = UNSET
    track_id: _Id | UnsetType | None = UNSET

    def named(self, label: str | None) -> Object:
        x, y, width, height = self.bbox
        return Object(
            label=label,
            box=(x, y, x + width, y + height),
            score=None if self.score is UNSET else self.score,
            track=None if self.track_id is UNSET else self.track_id,
        )


class _Annotation(Box, kw_only=True, gc=False):
    id: _Id
    area: float | None = None
    iscrowd: int | bool = 0


class _Relation(msgspec.Struct, gc=False):
    image_id: _Id
    subject_id: _Id  # The ids of annotations, not places.
    object_id: _Id
    predicate_id: _Id
    id: _Id | None = None


class Listing(msgspec.Struct):
    """A file of annotations, whose relations are passed over."""

    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []

    @property
    def names(self) -> dict[str, str]:
        return _by_id(self.categories)

    def records(self, path: Path) -> dict[str, Record]:
        """Each image's boxes, by its id."""
        names = self.names
        records = {
            str(i.id): Record(image=i.file_name, width=i.width, height=i.height, objects=[])
            for i in self.images
        }
        if (len(records), len(names)) != (len(self.images), len(self.categories)):
            raise _shared_id(path)
        for item in self.annotations:
            with pointing(path, item):
                records[str(item.image_id)].objects.append(item.named(names[str(item.category_id)]))
        return records


class _File(Listing, kw_only=True):
    annotations: list[_Annotation]
    rel_categories: list[_Category | str]
    rel_annotations: list[_Relation]


def _by_id(categories: Sequence[_Category | str]) -> dict[str, str]:
    """A plain word's id is its place, counted from 0, as in SGG-Benchmark."""
    listed = (_Category(i, c) if isinstance(c, str) else c for i, c in enumerate(categories))
    return {str(category.id): category.name for category in listed}


def _shared_id(path: Path) -> InputError:
    return InputError(
        f"{path}: two images, annotations or categories share an id; give each its own"
    )


@contextmanager
def pointing(path: Path, item: msgspec.Struct) -> Iterator[None]:
    """Blame `item` for an id that is not found."""
    try:
        yield
    except KeyError:
        raise InputError(
            f"{path}, record {msgspec.json.encode(item).decode()}: an id points at no image, "
            "category or annotation of that image; correct or remove the record"
        ) from None


def _part(root: Path, split: int, path: Path) -> Part:
    file = read_json(path, _File)
    records, predicates = file.records(path), _by_id(file.rel_categories)
    indices: dict[str, dict[str, int]] = {image: {} for image in records}
    for item in file.annotations:
        own = indices[str(item.image_id)]
        own[str(item.id)] = len(own)
    listed = len(file.annotations), len(file.rel_categories)
    if listed != (sum(map(len, indices.values())), len(predicates)):
        raise _shared_id(path)
    for item in file.rel_annotations:
        with pointing(path, item):
            image, predicate = str(item.image_id), predicates[str(item.predicate_id)]
            ends = indices[image][str(item.subject_id)], indices[image][str(item.object_id)]
            records[image].relations.append(Relation(ends[0], predicate, ends[1]))
    scenes, folder = to_scenes(list(records.values()), path), path.parent.relative_to(root)
    return mend_sizes(with_photos(path, split, scenes, root, folder.as_posix()), root)


def read(root: Path) -> list[Part]:
    return [_part(root, *item) for item in split_files(root, "{}/" + FILE, FILE).items()]


def encode(records: Sequence[Record]) -> bytes:
    """Write records as one COCO file, with ids from 1."""
    names: dict[str, int] = {}
    predicates: dict[str, int] = {}
    file = _File([], [], annotations=[], rel_categories=[], rel_annotations=[])
    for image, record in enumerate(records, start=1):
        file.images.append(_Image(image, record.image, record.width, record.height))
        first = len(file.annotations) + 1
        for index, item in enumerate(record.objects):
            x1, y1, x2, y2 = item.box
            category = names.setdefault(item.label or "", len(names) + 1)
            box = (x1, y1, x2 - x1, y2 - y1)
            score = UNSET if item.score is None else item.score
            track = UNSET if item.track is None else item.track
            file.annotations.append(
                _Annotation(
                    image, category, box, score, track, id=first + index, area=box[2] * box[3]
                )
            )
        for relation in record.relations:
            predicate = predicates.setdefault(relation.predicate, len(predicates) + 1)
            ends = first + relation.subject, first + relation.object
            number = len(file.rel_annotations) + 1
            file.rel_annotations.append(_Relation(image, *ends, predicate, number))
    file.categories = [_Category(number, name) for name, number in names.items()]
    file.rel_categories = [_Category(number, name) for name, number in predicates.items()]
    return msgspec.json.encode(file)
