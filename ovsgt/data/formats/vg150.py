"""VG150 (Xu et al., 2017), the paper's "VG-50", with the standard splits."""

from pathlib import Path

import h5py
import msgspec
import numpy as np

from ovsgt.core import ragged, words
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, TRAIN, VALIDATION, Scenes
from ovsgt.data.formats.part import Part, find_photos
from ovsgt.data.formats.records import Side, read_json, refuse

CORRUPT_IDS = {1592, 1722, 4616, 4617}  # In image_data.json, but with no row in the HDF5 file.
VALIDATION_IMAGES = 5000
PHOTO_FOLDERS = ("VG_100K", "VG_100K_2", "images")


class _Image(msgspec.Struct, gc=False):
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


def _part(
    path: Path,
    file: h5py.File,
    split: int,
    rows: np.ndarray,
    index: list[_Image],
    known: _Dictionaries,
) -> Part:
    images = [f"{index[row].image_id}.jpg" for row in rows]
    photos, sizes = find_photos(path, path.parent, images, PHOTO_FOLDERS)
    # A few sizes in image_data.json are wrong, so the photo's own size holds.
    stated = np.array([(index[row].width, index[row].height) for row in rows], dtype=np.int32)
    sizes = np.where(sizes > 0, sizes, stated.reshape(-1, 2))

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
    return Part(path, split, scenes, photos)


def read(root: Path) -> list[Part]:
    """Images without boxes or relations are dropped, and the first 5,000 of train validate."""
    path = min(root.glob("VG-SGG*.h5"))
    dictionaries = min(root.glob("VG-SGG-dicts*.json"), default=root / "VG-SGG-dicts.json")
    known = read_json(dictionaries, _Dictionaries)
    index = read_json(root / "image_data.json", list[_Image])
    index = [image for image in index if image.image_id not in CORRUPT_IDS]
    try:
        with h5py.File(path) as file:
            if len(file["split"]) != len(index):
                raise InputError(
                    f"{path} has {len(file['split']):,} images and image_data.json {len(index):,}; "
                    "use the two files of one release"
                )
            used = (file["img_to_first_box"][:] >= 0) & (file["img_to_first_rel"][:] >= 0)
            train, test = (np.flatnonzero(used & (file["split"][:] == code)) for code in (0, 2))
            # A cut-down file keeps most of its images for training.
            held = min(VALIDATION_IMAGES, len(train) // 5)
            splits = {TRAIN: train[held:], VALIDATION: train[:held], TEST: test}
            return [_part(path, file, split, rows, index, known) for split, rows in splits.items()]
    except (KeyError, IndexError, OSError) as error:
        raise InputError(f"{path}: not a whole VG150 file ({error}); fetch it again") from None
