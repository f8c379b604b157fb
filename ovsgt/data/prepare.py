"""From a data set's folder to checked annotations with three splits and one vocabulary."""

import filecmp
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ovsgt.core import ragged, words
from ovsgt.core.boxes import clip
from ovsgt.core.errors import InputError, some
from ovsgt.core.params import Count, Natural, Share, params
from ovsgt.core.scenes import SPLITS, TEST, TRAIN, VALIDATION, Annotations, concatenate
from ovsgt.data.formats import read_folder
from ovsgt.data.formats.part import Part
from ovsgt.data.formats.records import plain_name
from ovsgt.data.formats.splits import SPELLINGS
from ovsgt.data.photos import SUFFIXES

MAX_CARVED = 5000


@params
class DataParams:
    root: str
    missing_photos: Literal["error", "allow"]
    carved_share: Annotated[float, Field(gt=0, lt=0.5)]
    split_seed: Natural
    max_names: Count | None
    max_predicates: Count | None
    exclude_predicates: list[str]
    min_uses: Natural | None = None
    photo_share: Share = 1
    max_images: Count | None = None


def prepare(params: DataParams) -> tuple[Annotations, str]:
    """Read, check, split and clip a data set. Also returns an account of that, for people."""
    parts = read_folder(Path(params.root))
    train, *others = parts
    if train.split != TRAIN:
        raise InputError(f"{train.source}: there is no train split beside it; add one")
    for part in parts:
        _check_part(part, params)
    for part in others:
        ours, theirs = part.scenes, train.scenes
        words.check_shared("names", ours.names, theirs.names, part.source, train.source)
        words.check_shared(
            "predicates", ours.predicates, theirs.predicates, part.source, train.source
        )
    read = Annotations(
        **vars(concatenate([part.scenes for part in parts])),
        splits=np.concatenate([np.full(len(part.scenes), part.split, np.int8) for part in parts]),
        photos=[photo for part in parts for photo in part.photos],
        params=vars(params) | {"root": Path(params.root).resolve().name},
    )
    _check_disjoint(read, Path(params.root))
    for split in (TEST, VALIDATION):
        if split not in read.splits:
            read = _carve(read, split, params)
    read = _limit_images(read, params)
    clipped = replace(read, boxes=clip(read.boxes, read.sizes[ragged.owners(read.box_offsets)]))
    min_uses = train.min_uses if params.min_uses is None else params.min_uses
    kept = _limit_vocabulary(_limit_photos(clipped, params), params, min_uses)
    for split, name in enumerate(SPLITS):
        if not np.diff(kept.relation_offsets)[kept.split(split)].any():
            raise InputError(f"{params.root}: the {name} split has no relations; add some")
    return kept, _account(parts, read, clipped, kept)


def _searched(parts: Sequence[Part]) -> str:
    return ", ".join(dict.fromkeys(str(folder) for part in parts for folder in part.folders))


def _check_part(part: Part, params: DataParams) -> None:
    images = part.scenes.images
    if not images:
        raise InputError(f"{part.source}: the {SPLITS[part.split]} split is empty; add images")
    missing = [image for image, photo in zip(images, part.photos, strict=True) if not photo]
    if missing and params.missing_photos == "error":
        raise InputError(
            f"{part.source}: no photo for {some(missing)} in {_searched([part])}; add the photos, "
            "or set data.missing_photos=allow to train on names and boxes alone"
        )
    for image in np.flatnonzero((part.scenes.sizes <= 0).any(axis=1))[:1]:
        raise InputError(
            f"{part.source}, image {images[image]}: no photo and no size; add width and height"
        )


def _check_disjoint(annotations: Annotations, root: Path) -> None:
    """Refuse two entries for one photo: one file, or one name without two different photos."""
    photos = [root / photo if photo else None for photo in annotations.photos]
    by_file: dict[tuple[int, int], int] = {}
    by_name: dict[PurePosixPath, list[int]] = {}
    for i, (image, photo) in enumerate(zip(annotations.images, photos, strict=True)):
        name = PurePosixPath(plain_name(image))
        # A photo is found under any extension.
        namesakes = by_name.setdefault(
            name.with_suffix("") if name.suffix.lower() in SUFFIXES else name, []
        )
        same = [
            j
            for j in namesakes
            if not (photo and (other := photos[j])) or filecmp.cmp(photo, other, shallow=False)
        ]
        namesakes.append(i)
        if photo:
            status = photo.stat()
            same.append(by_file.setdefault((status.st_dev, status.st_ino), i))
        if (j := min(same, default=i)) != i:
            first, second = (SPLITS[annotations.splits[k]] for k in (j, i))
            place = f"{first} twice" if first == second else f"{first} and {second}"
            raise InputError(
                f"{root}, image {image}: it is in {place}, being the same photo as "
                f"{annotations.images[j]}; keep one entry"
            )


def _by_lot(annotations: Annotations, images: np.ndarray, seed: int) -> np.ndarray:
    """Each image draws its lot from its own name, so other images hardly affect its place."""

    def lot(image: int) -> bytes:
        return hashlib.sha256(f"{seed} {annotations.images[image]}".encode()).digest()

    return np.array(sorted(images, key=lot), int)


def _carve(annotations: Annotations, split: int, params: DataParams) -> Annotations:
    """Move a share of train's related images to `split`, with a fifth of any scarce photos."""
    train = annotations.split(TRAIN)
    for name in (annotations.images[image] for image in train):
        if split in map(SPELLINGS.get, plain_name(name).lower().split("/")[:-1]):
            raise InputError(
                f"{params.root}, image {name}: its folder is named like the {SPLITS[split]} split, "
                "which has no annotation file; give that split its own file, or rename the folder"
            )
    related = train[np.diff(annotations.relation_offsets)[train] > 0]
    train = _by_lot(annotations, related, params.split_seed)
    count = min(max(round(params.carved_share * len(train)), 1), MAX_CARVED)
    has_photo = annotations.has_photo[train]
    with_photo, others = train[has_photo], train[~has_photo]
    photos = max(min(len(with_photo) // 5, count), count - len(others))
    splits = annotations.splits.copy()
    splits[with_photo[:photos]] = splits[others[: count - photos]] = split
    return replace(annotations, splits=splits)


def _limit_images(annotations: Annotations, params: DataParams) -> Annotations:
    """Keep `max_images` of each split: those with a relation first, and those with a photo."""
    if params.max_images is None:
        return annotations
    chosen, unrelated = [], np.diff(annotations.relation_offsets) == 0
    for split in range(len(SPLITS)):
        images = _by_lot(annotations, annotations.split(split), params.split_seed)
        order = np.lexsort((~annotations.has_photo[images], unrelated[images]))
        chosen.append(images[order[: params.max_images]])
    kept = np.sort(np.concatenate(chosen))
    photos = [annotations.photos[image] for image in kept]
    return replace(
        annotations, **vars(annotations.take(kept)), splits=annotations.splits[kept], photos=photos
    )


def _limit_photos(annotations: Annotations, params: DataParams) -> Annotations:
    """Keep `photo_share` of train's photos. The other images stay, with their names and boxes."""
    images = np.flatnonzero(annotations.has_photo & (annotations.splits == TRAIN))
    kept, photos = round(params.photo_share * len(images)), list(annotations.photos)
    for image in _by_lot(annotations, images, params.split_seed)[kept:]:
        photos[image] = ""
    return replace(annotations, photos=photos)


def _limit_vocabulary(annotations: Annotations, params: DataParams, min_uses: int) -> Annotations:
    """Leave out excluded predicates, and all but the words that are most frequent in train."""
    excluded = words.vocabulary(params.exclude_predicates, "data.exclude_predicates")
    if unknown := [word for word in excluded if word not in annotations.predicates]:
        raise InputError(f"data.exclude_predicates: the data has no {some(unknown)}; remove it")

    def most_frequent(vocabulary: list[str], uses: np.ndarray, most: int | None) -> list[str]:
        counts = np.bincount(uses[uses >= 0], minlength=len(vocabulary))
        commonest = np.argsort(-counts, kind="stable")[:most]
        return sorted(vocabulary[word] for word in commonest if counts[word] >= min_uses)

    allowed = [word for word in annotations.predicates if word not in excluded]
    train = annotations.take(annotations.split(TRAIN)).with_vocabulary(annotations.names, allowed)
    limited = annotations.with_vocabulary(
        most_frequent(train.names, train.labels, params.max_names),
        most_frequent(allowed, train.relations[:, 1], params.max_predicates),
    )
    if min_uses and not (limited.names and limited.predicates):
        raise InputError(
            f"{params.root}: train uses no name or no predicate {min_uses} times; "
            "set data.min_uses lower"
        )
    limited = limited.keep_boxes(limited.labels >= 0)
    return limited.keep_relations(limited.relations[:, 1] >= 0)


def _account(
    parts: Sequence[Part], read: Annotations, clipped: Annotations, kept: Annotations
) -> str:
    lines = []
    for split, name in enumerate(SPLITS):
        images = kept.split(split)
        lines.append(
            f"{name:<10} {len(images):>7,} images, {kept.has_photo[images].sum():>7,} photos, "
            f"{np.diff(kept.box_offsets)[images].sum():>9,} boxes, "
            f"{np.diff(kept.relation_offsets)[images].sum():>9,} relations"
            + ("" if any(part.split == split for part in parts) else ", carved from train")
        )
    lines.append(f"{len(kept.names):,} object names, {len(kept.predicates):,} predicates")
    if not kept.has_photo.any():
        lines.append(f"No photos in {_searched(parts)}")
    lines += [note for part in parts for note in part.notes]
    empty = (clipped.boxes[:, 2:] == clipped.boxes[:, :2]).any(axis=1)
    changes = {
        "boxes clipped to their photo": (read.boxes != clipped.boxes).any(axis=1).sum(),
        "empty boxes, kept one pixel wide": empty.sum(),
        "names left out": len(read.names) - len(kept.names),
        "predicates left out": len(read.predicates) - len(kept.predicates),
        "boxes left out with their name": len(read.boxes) - len(kept.boxes),
        "relations left out with their predicate or box": len(read.relations) - len(kept.relations),
    }
    return "\n".join(lines + [f"{count:,} {what}" for what, count in changes.items() if count])
