"""Readers of data sets. The files in a folder tell which format it is."""

from pathlib import Path

from ovsgt.core.errors import InputError
from ovsgt.data.formats import coco, gqa, jsonl, vg150, vrd
from ovsgt.data.formats.part import Part

READERS = {
    "train.jsonl": jsonl.read,
    "graphs.jsonl": jsonl.read_unsplit,
    "VG-SGG*.h5": vg150.read,
    "annotations_train.json": vrd.read,
    "train_sceneGraphs.json": gqa.read,
    f"train/{coco.FILE}": coco.read,
    coco.FILE: coco.read_unsplit,
}


def read_folder(root: Path) -> list[Part]:
    """Read a data set in any known format."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder; set data.root to the data set's folder")
    for telltale, reader in READERS.items():
        if any(root.glob(telltale)):
            return reader(root)
    raise InputError(f"{root}: no known format; data.root must hold one of {', '.join(READERS)}")
