"""Readers of data sets. The files in a folder tell which format it is."""

from pathlib import Path

from ovsgt.core.errors import InputError
from ovsgt.data.formats import coco, gqa, jsonl, vg, vg150, vrd
from ovsgt.data.formats.part import Part
from ovsgt.data.formats.splits import check_all_read

# Each has a LAYOUT for messages, and a `read` that finds no parts in another format's folder.
FORMATS = (jsonl, vrd, gqa, coco, vg150, vg)


def read_folder(root: Path) -> list[Part]:
    """Read a data set in any known format."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder; set data.root to the data set's folder")
    for reader in FORMATS:
        if parts := reader.read(root):
            check_all_read(root, parts, reader.LAYOUT)
            return parts
    layouts = "; ".join(reader.LAYOUT for reader in FORMATS)
    raise InputError(f"{root}: no known format; data.root must hold one of: {layouts}")
