"""From a data set's folder to checked annotations with three splits and one vocabulary."""

import filecmp
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ovsgt.core import ragged, words
from ovsgt.core.boxes import clip
from ovsgt.core.errors import InputError, some
from ovsgt.core.params import Count, Natural, params
from ovsgt.core.scenes import SPLITS, TEST, TRAIN, VALIDATION, Annotations, concatenate
from ovsgt.data.formats import read_folder
from ovsgt.data.formats.part import Part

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


def prepare(params: DataParams) -> tuple[Annotations, str]:
    """Read, check, split and clip a data set. Also returns an account of that, for people."""
    parts = read_folder(Path(params.root))
    for part in parts:
        _check_part(part, params)
    read = Annotations(
        **vars(concatenate([part.scenes for part in parts])),
        splits=np.concatenate([np.full(len(part.scenes), part.split, np.int8) for part in parts]),
        photos=[photo for part in parts for photo in part.photos],
    )
    _check_disjoint(read, Path(params.root))
    for split in (TEST, VALIDATION):
        if split not in read.splits:
            read = _carve(read, split, params)
    clipped = replace(read, boxes=clip(read.boxes, read.sizes[ragged.owners(read.box_offsets)]))
    kept = _limit_vocabulary(clipped, params)
    for split, name in enumerate(SPLITS):
        if not np.diff(kept.relation_offsets)[kept.split(split)].any():
            raise InputError(f"{params.root}: the {name} split has no relations; add some")
    return kept, _account(read, clipped, kept)


def _check_part(part: Part, params: DataParams) -> None:
    images = part.scenes.images
    if not images:
        raise InputError(f"{part.source}: the {SPLITS[part.split]} split is empty; add images")
    missing = [image for image, photo in zip(images, part.photos, strict=True) if not photo]
    if missing and params.missing_photos == "error":
        raise InputError(
            f"{part.source}: no photo for {some(missing)}; add the photos, or set "
            "data.missing_photos=allow to train on names and boxes alone"
        )
    for image in np.flatnonzero((part.scenes.sizes <= 0).any(axis=1))[:1]:
        raise InputError(
            f"{part.source}, image {images[image]}: no photo and no size; add width and height"
        )


def _check_disjoint(annotations: Annotations, root: Path) -> None:
    """Refuse a name that two splits share, unless it stands for two different photos."""
    first: dict[str, int] = {}
    for i, image in enumerate(annotations.images):
        if (j := first.setdefault(image, i)) != i:
            photos = annotations.photos[i], annotations.photos[j]
            if not all(photos) or filecmp.cmp(root / photos[0], root / photos[1], shallow=False):
                splits = " and ".join(SPLITS[annotations.splits[k]] for k in (j, i))
                raise InputError(f"{root}, image {image}: it is in {splits}; keep it in one")


def _carve(annotations: Annotations, split: int, params: DataParams) -> Annotations:
    """Move a share of train's related images to `split`, with a fifth of any scarce photos."""
    train = annotations.split(TRAIN)
    train = train[np.diff(annotations.relation_offsets)[train] > 0]
    by_name = sorted(train, key=annotations.images.__getitem__)
    train = np.random.default_rng([params.split_seed, split]).permutation(np.array(by_name, int))
    count = min(max(round(params.carved_share * len(train)), 1), MAX_CARVED)
    has_photo = annotations.has_photo[train]
    with_photo, others = train[has_photo], train[~has_photo]
    photos = max(min(len(with_photo) // 5, count), count - len(others))
    splits = annotations.splits.copy()
    splits[with_photo[:photos]] = splits[others[: count - photos]] = split
    return replace(annotations, splits=splits)


def _limit_vocabulary(annotations: Annotations, params: DataParams) -> Annotations:
    """Leave out excluded predicates, and all but the words that are most frequent in train."""
    excluded = words.vocabulary(params.exclude_predicates, "data.exclude_predicates")
    if unknown := [word for word in excluded if word not in annotations.predicates]:
        raise InputError(f"data.exclude_predicates: the data has no {some(unknown)}; remove it")

    def most_frequent(vocabulary: list[str], uses: np.ndarray, most: int | None) -> list[str]:
        counts = np.bincount(uses[uses >= 0], minlength=len(vocabulary))
        return sorted(vocabulary[word] for word in np.argsort(-counts, kind="stable")[:most])

    allowed = [word for word in annotations.predicates if word not in excluded]
    train = annotations.take(annotations.split(TRAIN)).with_vocabulary(annotations.names, allowed)
    limited = annotations.with_vocabulary(
        most_frequent(train.names, train.labels, params.max_names),
        most_frequent(allowed, train.relations[:, 1], params.max_predicates),
    )
    limited = limited.keep_boxes(limited.labels >= 0)
    return limited.keep_relations(limited.relations[:, 1] >= 0)


def _account(read: Annotations, clipped: Annotations, kept: Annotations) -> str:
    lines = []
    for split, name in enumerate(SPLITS):
        images = kept.split(split)
        lines.append(
            f"{name:<10} {len(images):>7,} images, {kept.has_photo[images].sum():>7,} photos, "
            f"{np.diff(kept.box_offsets)[images].sum():>9,} boxes, "
            f"{np.diff(kept.relation_offsets)[images].sum():>9,} relations"
        )
    lines.append(f"{len(kept.names):,} object names, {len(kept.predicates):,} predicates")
    empty = (clipped.boxes[:, 2:] == clipped.boxes[:, :2]).any(axis=1)
    changes = {
        "boxes clipped to their photo": (read.boxes != clipped.boxes).any(axis=1).sum(),
        "empty boxes, kept one pixel wide": empty.sum(),
        "boxes left out with their name": len(read.boxes) - len(kept.boxes),
        "relations left out with their predicate or box": len(read.relations) - len(kept.relations),
    }
    return "\n".join(lines + [f"{count:,} {what}" for what, count in changes.items() if count])
