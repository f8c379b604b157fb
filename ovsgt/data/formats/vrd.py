"""Visual Relationship Detection (Lu et al., 2016)."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, TRAIN
from ovsgt.data.formats.part import Part, find_photos
from ovsgt.data.formats.records import Object, Pixel, Record, Relation, Side, read_json, to_scenes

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
    image: str,
    triplets: list[_Triplet],
    size: _Size | None,
    names: list[str],
    predicates: list[str],
) -> Record:
    # Sorted, because the order of first mention would tell which pairs are related.
    ends = {end for triplet in triplets for end in (triplet.subject, triplet.object)}
    indices = {end: index for index, end in enumerate(sorted(ends, key=msgspec.structs.astuple))}
    objects = [
        Object(label=names[end.category], box=(end.bbox[2], end.bbox[0], end.bbox[3], end.bbox[1]))
        for end in indices
    ]
    extent = [math.ceil(max([0, *(item.box[side] for item in objects)])) + 1 for side in (2, 3)]
    return Record(
        image=image,
        width=size.width if size else extent[0],
        height=size.height if size else extent[1],
        objects=objects,
        relations=[
            Relation(
                indices[triplet.subject], predicates[triplet.predicate], indices[triplet.object]
            )
            for triplet in triplets
        ],
    )


def read(root: Path) -> list[Part]:
    """Sizes come from the photo, else from the metadata, else from the extent of the boxes."""
    names = read_json(root / "objects.json", list[str])
    predicates = read_json(root / "predicates.json", list[str])
    parts = []
    for split, name in (TRAIN, "train"), (TEST, "test"):
        path, metadata = root / f"annotations_{name}.json", root / f"{name}_image_metadata.json"
        stated = read_json(metadata, dict[str, _Size]) if metadata.exists() else {}
        records = []
        for image, triplets in read_json(path, dict[str, list[_Triplet]]).items():
            try:
                records.append(_record(image, triplets, stated.get(image), names, predicates))
            except IndexError:
                raise InputError(
                    f"{path}, image {image}: an id is beyond objects.json or predicates.json; "
                    "ids count from 0"
                ) from None
        scenes = to_scenes(records, path, names=names, predicates=predicates)
        photos, sizes = find_photos(path, root, scenes.images, [f"sg_dataset/sg_{name}_images"])
        sizes = np.where(sizes > 0, sizes, scenes.sizes)
        parts.append(Part(path, split, replace(scenes, sizes=sizes), photos))
    return parts
