"""Visual Relationship Detection (Lu et al., 2016)."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, TRAIN, VALIDATION
from ovsgt.data.formats.part import Part, with_photos, with_sizes
from ovsgt.data.formats.records import Object, Pixel, Record, Relation, Side, read_json, to_scenes
from ovsgt.data.formats.sizes import extent, mend_sizes
from ovsgt.data.formats.splits import split_files

LAYOUT = "annotations_{train,val,test}.json"
# What each split's photo folder and metadata may be called. A validation split is cut from train.
_NAMED = {TRAIN: ["train"], VALIDATION: ["val", "train"], TEST: ["test"]}

_Id = Annotated[int, msgspec.Meta(ge=0)]


class _Object(msgspec.Struct, frozen=True, gc=False):
    """There are no object ids: an equal category and box is the same object."""

    category: _Id
    bbox: tuple[Pixel, Pixel, Pixel, Pixel]  # ymin, ymax, xmin, xmax


class _Triplet(msgspec.Struct, gc=False):
    predicate: _Id
    subject: _Object
    object: _Object


class _Size(msgspec.Struct):
    width: Side
    height: Side


def _record(
    image: str, triplets: list[_Triplet], names: list[str], predicates: list[str]
) -> Record:
    # Sorted, because the order of first mention would tell which pairs are related.
    ends = {end for triplet in triplets for end in (triplet.subject, triplet.object)}
    indices = {end: index for index, end in enumerate(sorted(ends, key=msgspec.structs.astuple))}
    objects = [
        Object(label=names[end.category], box=(end.bbox[2], end.bbox[0], end.bbox[3], end.bbox[1]))
        for end in indices
    ]
    return Record(
        image=image,
        objects=objects,
        relations=[
            Relation(
                indices[triplet.subject], predicates[triplet.predicate], indices[triplet.object]
            )
            for triplet in triplets
        ],
    )


def _part(root: Path, split: int, path: Path) -> Part:
    """Sizes come from the photo, else from the metadata, else from the extent of the boxes."""
    names = read_json(root / "objects.json", list[str])
    predicates = read_json(root / "predicates.json", list[str])
    records = []
    for image, triplets in read_json(path, dict[str, list[_Triplet]]).items():
        try:
            records.append(_record(image, triplets, names, predicates))
        except IndexError:
            raise InputError(
                f"{path}, image {image}: an id is beyond objects.json or predicates.json; "
                "ids count from 0"
            ) from None
    scenes = to_scenes(records, path, names=names, predicates=predicates)
    folders = [f"sg_dataset/sg_{name}_images" for name in _NAMED[split]]
    part = with_photos(path, split, scenes, root, *folders)

    stated: dict[str, _Size] = {}
    for name in _NAMED[split]:
        if (metadata := root / f"{name}_image_metadata.json").exists():
            stated |= read_json(metadata, dict[str, _Size])
    sizes = [
        msgspec.structs.astuple(stated[image]) if image in stated else extent(boxes)
        for image, boxes in zip(
            scenes.images, np.split(scenes.boxes, scenes.box_offsets[1:-1]), strict=False
        )
    ]
    scenes = with_sizes(part.scenes, np.array(sizes).reshape(-1, 2))
    return mend_sizes(replace(part, scenes=scenes), root)


def read(root: Path) -> list[Part]:
    files = split_files(root, "annotations_{}.json")
    if files:
        files.setdefault(TEST, root / "annotations_test.json")
    return [_part(root, *item) for item in files.items()]
