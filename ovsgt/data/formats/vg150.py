"""VG150 (Xu et al., 2017), the paper's "VG-50", with the standard splits."""

from itertools import chain
from pathlib import Path

import h5py
import msgspec
import numpy as np

from ovsgt.core import ragged, words
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, TRAIN, VALIDATION, Scenes
from ovsgt.data.formats.part import Part, find_photos
from ovsgt.data.formats.records import Side, read_json, refuse

LAYOUT = "VG-SGG*.h5, which may lie in stanford_filtered/"
CORRUPT_IDS = {1592, 1722, 4616, 4617}  # Visual Genome lists these, but they have no rows.
VALIDATION_IMAGES = 5000
PHOTO_FOLDERS = ("VG_100K", "VG_100K_2", "images")
SPLIT_CODES = {TRAIN: 0, VALIDATION: 1, TEST: 2}


class Listed(msgspec.Struct, gc=False):
    """An entry of image_data.json."""

    image_id: int
    width: Side
    height: Side


class _Dictionaries(msgspec.Struct):
    idx_to_label: dict[int, str]
    idx_to_predicate: dict[int, str]


def _in_order(numbered: dict[int, str]) -> list[str]:
    return [words.normalise(word) for number, word in sorted(numbered.items()) if number > 0]


def _rows(file: h5py.File, kind: str, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, last = (file[f"img_to_{end}_{kind}"][:][images] for end in ("first", "last"))
    return ragged.spans(first, last - first + 1), ragged.to_offsets(last - first + 1)


def photo_folders(root: Path) -> list[str]:
    """The usual folders, and those that unpacking an archive left inside another."""
    nested = (folder for name in PHOTO_FOLDERS[:2] for folder in sorted(root.glob(f"*/{name}")))
    return [*PHOTO_FOLDERS, *(folder.relative_to(root).as_posix() for folder in nested)]


def _part(
    root: Path,
    path: Path,
    file: h5py.File,
    split: int,
    rows: np.ndarray,
    index: list[Listed],
    known: _Dictionaries,
) -> Part:
    images = [f"{index[row].image_id}.jpg" for row in rows]
    folders = photo_folders(root)
    photos, photo_sizes = find_photos(path, root, images, folders)
    # A few sizes in image_data.json are wrong, so the photo's own size holds.
    stated = np.array([(index[row].width, index[row].height) for row in rows], dtype=np.int32)
    sizes = np.where(photo_sizes > 0, photo_sizes, stated.reshape(-1, 2))

    box_rows, box_offsets = _rows(file, "box", rows)
    centre, extent = np.split(file["boxes_1024"][:][box_rows], 2, axis=1)
    corner = np.trunc(centre - extent / 2)
    scale = np.repeat(sizes.max(axis=1) / 1024, np.diff(box_offsets))

    relation_rows, relation_offsets = _rows(file, "rel", rows)
    first_box = np.repeat(file["img_to_first_box"][:][rows], np.diff(relation_offsets))
    ends = file["relationships"][:][relation_rows] - first_box[:, None]
    predicates = file["predicates"][:][relation_rows, 0] - 1
    scenes = Scenes(
        images=images,
        sizes=sizes,
        box_offsets=box_offsets,
        boxes=(np.hstack([corner, corner + extent]) * scale[:, None]).astype(np.float32),
        labels=file["labels"][:][box_rows, 0].astype(np.int32) - 1,
        relation_offsets=relation_offsets,
        relations=np.stack([ends[:, 0], predicates, ends[:, 1]], axis=1).astype(np.int32),
        names=_in_order(known.idx_to_label),
        predicates=_in_order(known.idx_to_predicate),
    )
    unknown = "its word is not in the dictionaries; use the VG-SGG-dicts file that came with it"
    for kind, numbers, vocabulary in (
        ("object", scenes.labels, scenes.names),
        ("relation", predicates, scenes.predicates),
    ):
        refuse(scenes, path, kind, (numbers < 0) | (numbers >= len(vocabulary)), unknown)
    return Part(path, split, scenes, photos, photo_sizes, [root / folder for folder in folders])


def _splits(path: Path, file: h5py.File) -> dict[int, np.ndarray]:
    """Each split's rows that have boxes and relations. If none validate, train's first 5,000 do."""
    codes = file["split"][:]
    used = (file["img_to_first_box"][:] >= 0) & (file["img_to_first_rel"][:] >= 0)
    for code in np.setdiff1d(codes[used], list(SPLIT_CODES.values()))[:1]:
        raise InputError(
            f"{path}: a split is {code}; use 0 for train, 1 for validation, 2 for test"
        )
    rows = {split: np.flatnonzero(used & (codes == code)) for split, code in SPLIT_CODES.items()}
    if not len(rows[VALIDATION]):
        # A cut-down file keeps most of its images for training.
        held = min(VALIDATION_IMAGES, len(rows[TRAIN]) // 5)
        rows[VALIDATION], rows[TRAIN] = np.split(rows[TRAIN], [held])
    return rows


def _find(root: Path, pattern: str) -> Path | None:
    """A file in the data set's folder or, as OvSGTR lays it out, in stanford_filtered/."""
    found = (sorted(folder.glob(pattern)) for folder in (root, root / "stanford_filtered"))
    return next(chain(*found), None)


def read(root: Path) -> list[Part]:
    if not (path := _find(root, "VG-SGG*.h5")):
        return []
    dictionaries, images = _find(root, "VG-SGG-dicts*.json"), _find(root, "image_data.json")
    if not dictionaries or not images:
        raise InputError(
            f"{root}: no {'image_data.json' if dictionaries else 'VG-SGG-dicts*.json'} there or in "
            f"stanford_filtered/; add the one that came with {path.name}"
        )
    known, index = read_json(dictionaries, _Dictionaries), read_json(images, list[Listed])
    try:
        with h5py.File(path) as file:
            if len(file["split"]) != len(index):
                index = [image for image in index if image.image_id not in CORRUPT_IDS]
            if len(file["split"]) != len(index):
                raise InputError(
                    f"{path} has {len(file['split']):,} images and image_data.json {len(index):,}; "
                    "use the two files of one release"
                )
            splits = _splits(path, file).items()
            return [_part(root, path, file, split, rows, index, known) for split, rows in splits]
    except (KeyError, IndexError, OSError) as error:
        raise InputError(f"{path}: not a whole VG150 file ({error}); fetch it again") from None
