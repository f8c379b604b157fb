"""`--boxes`: the boxes that another detector found, each matched to its photo."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ovsgt.core.errors import InputError
from ovsgt.data import yolo
from ovsgt.data.formats import coco, jsonl
from ovsgt.data.formats.records import (
    Record,
    check_box_convention,
    plain_name,
    read_json,
    to_scenes,
)
from ovsgt.data.photos import photo_size
from ovsgt.prediction.folders import Photo
from ovsgt.runtime import files

FORMATS = "JSONL records, COCO annotations, COCO results, or a folder of YOLO's text files"
_COCO_STEM = re.compile(r"^(COCO_[a-z]+\d{4}_)?0*(?=\d+$)")  # What comes before an image's id.


@dataclass(frozen=True)
class Boxes:
    source: Path
    of: Callable[[Photo], Record]


class _Result(coco.Box, gc=False):
    category_name: str | None = None
    file_name: str | None = None


def read_boxes(source: Path, classes: Path | None, photos: Sequence[Photo]) -> Boxes:
    """`classes` names the numbers of YOLO's files or of COCO results."""
    try:
        if source.is_dir():
            return Boxes(source, _yolo(source, classes or yolo.find_classes(source), photos))
        with files.open_text(source) as file:
            start = file.read(jsonl.MAX_LINE).lstrip()
        if start.startswith("["):
            return Boxes(source, _results(source, classes, photos))
        if classes:
            raise InputError(f"{source}: --classes is for YOLO files and COCO results; remove it")
        is_coco = re.search(r'"(images|annotations|categories)"\s*:\s*\[', start)
        if is_coco and not re.search(r'"objects"\s*:', start):
            records = read_json(source, coco.Listing).records(source).values()
        else:
            records = jsonl.read_records(source)
        return Boxes(source, _listed(source, records, photos))
    except InputError as error:
        raise InputError(f"{error}. --boxes reads {FORMATS}") from None


def _match[T](
    source: Path, named: Mapping[str, T], photos: Sequence[Photo], spell: Callable[[Path], Path]
) -> dict[Photo, T]:
    """Each photo takes the entry whose name is the longest end of its path, as `spell` gives it."""
    owners: dict[str, Photo] = {}
    named = {plain_name(files.utf8(name)): entry for name, entry in named.items()}
    for photo in photos:
        parts = Path(plain_name(files.utf8(str(spell(photo.path))))).parts
        ends = (Path(*parts[start:]).as_posix() for start in range(len(parts)))
        name = next(filter(named.__contains__, ends), None)
        if name and (owner := owners.setdefault(name, photo)) != photo:
            raise InputError(
                f"{source}, image {name}: ambiguous, as it fits {owner.name} and "
                f"{photo.name}; give more of the photo's path"
            )
    return {photo: named[name] for name, photo in owners.items()}


def _checked(source: Path, records: Iterable[Record]) -> dict[str, Record]:
    boxes = [msgspec.structs.replace(r, image=r.image.strip(), relations=[]) for r in records]
    check_box_convention(to_scenes(boxes, source, named=False), source)
    return {record.image: record for record in boxes}


def _listed(
    source: Path, records: Iterable[Record], photos: Sequence[Photo]
) -> Callable[[Photo], Record]:
    """For formats that list every photo, with boxes or without."""
    matched = _match(source, _checked(source, records), photos, Path)

    def of(photo: Photo) -> Record:
        if photo not in matched:
            raise InputError(f"{source}: no record for {photo.name}; add one")
        return matched[photo]

    return of


def _sparse[T](
    source: Path, matched: Mapping[Photo, T], read: Callable[[T, Photo], Record], fix: str
) -> Callable[[Photo], Record]:
    """For formats that say nothing of a photo in which nothing was found."""
    if not matched:
        raise InputError(f"{source}: has boxes for none of these photos; {fix}")
    return lambda p: read(matched[p], p) if p in matched else Record(image=p.name, objects=[])


def _yolo(folder: Path, classes: Path | None, photos: Sequence[Photo]) -> Callable[[Photo], Record]:
    names = yolo.read_classes(classes) if classes else None
    matched = _match(folder, yolo.label_files(folder), photos, lambda path: path.with_suffix(""))
    return _sparse(
        folder,
        matched,
        lambda path, photo: yolo.read_record(path, names, photo_size(photo.path)),
        "name the folder that holds a.txt for a.jpg",
    )


def _results(
    source: Path, classes: Path | None, photos: Sequence[Photo]
) -> Callable[[Photo], Record]:
    """Without the annotations that their ids point at, an id must be a photo's own name."""
    results: list[_Result] = read_json(source, list[_Result])
    if classes:
        listing = read_json(classes, coco.Listing)
        records, names = (
            msgspec.structs.replace(listing, annotations=[]).records(classes),
            listing.names,
        )
        for result in results:
            with coco.pointing(source, result):
                label = names[str(result.category_id)]
                records[str(result.image_id)].objects.append(result.named(label))
        return _listed(source, records.values(), photos)

    def spell(path: Path) -> Path:
        return path.with_name(_COCO_STEM.sub("", path.stem))

    found: dict[str, Record] = {}
    for result in results:
        name = spell(Path(result.file_name or f"{result.image_id}.jpg")).as_posix()
        record = found.setdefault(name, Record(image=name, objects=[]))
        record.objects.append(result.named(result.category_name))
    matched = _match(source, _checked(source, found.values()), photos, spell)
    fix = "give the annotations that list their ids as --classes"
    return _sparse(source, matched, lambda record, _: record, fix)
