"""The `--out` folder: graphs, pictures and a page, with what lets a later run go on from them."""

import hashlib
import os
from pathlib import Path

import msgspec
from PIL import Image
from safetensors.numpy import load_file, save

from ovsgt.core.errors import InputError
from ovsgt.data.formats import coco, jsonl
from ovsgt.data.formats.records import Record
from ovsgt.detection.detr import Sighting
from ovsgt.runtime import files
from ovsgt.viz.page import render_page
from ovsgt.viz.scene_graph import SceneGraph

GRAPHS = "graphs.jsonl"
THUMBNAIL = 640, 640


class Entry(msgspec.Struct):
    """One finished photo."""

    path: str
    root: str  # The folder that the user named, or the photo's own.
    key: str  # A digest of all that its graph depends on.
    record: Record


def stem(path: Path) -> str:
    """A file name for a photo's outputs. The digest parts equal names in different folders."""
    return f"{path.stem[:50]}-{files.digest(str(path))[:8]}"


class Output:
    def __init__(self, folder: Path) -> None:
        self.folder, self.cache = folder, folder / ".cache"
        for name in GRAPHS, coco.FILE, "index.html":
            path = folder / name
            if path.exists() and not self._receipt(path.read_bytes()).exists():
                raise InputError(
                    f"{path}: edited, or not written by `ovsgt predict`; "
                    "move it or choose another --out"
                )
        self.cache.mkdir(parents=True, exist_ok=True)

    def _receipt(self, content: bytes) -> Path:
        """The mark that this content was ours, and so may be overwritten."""
        return self.cache / f"{hashlib.sha256(content).hexdigest()}.written"

    def _picture(self, path: Path) -> Path:
        return self.folder / "pictures" / f"{stem(path)}.jpg"

    def _thumbnail(self, path: Path) -> Path:
        return self.folder / "thumbnails" / f"{stem(path)}.jpg"

    def finished(self, path: Path, key: str) -> Record | None:
        """The photo's graph, if an earlier run made it with the same `key`."""
        stored = self.cache / f"{stem(path)}.json"
        if not (
            stored.exists() and self._picture(path).exists() and self._thumbnail(path).exists()
        ):
            return None
        entry = msgspec.json.decode(stored.read_bytes(), type=Entry)
        return entry.record if entry.key == key else None

    def sighting(self, key: str) -> Sighting | None:
        path = self.cache / f"{key}.safetensors"
        return Sighting(**load_file(path)) if path.exists() else None

    def add_sighting(self, key: str, sighting: Sighting) -> None:
        files.write_bytes(self.cache / f"{key}.safetensors", save(vars(sighting)))

    def add(self, path: Path, root: Path, key: str, graph: SceneGraph, photo: Image.Image) -> None:
        thumbnail = photo.copy()
        thumbnail.thumbnail(THUMBNAIL)
        for target, image in (
            (self._picture(path), graph.draw()),
            (self._thumbnail(path), thumbnail),
        ):
            with files.atomic(target) as partial:
                image.save(partial, "JPEG", quality=88)
        entry = Entry(str(path), str(root), key, graph.to_record())
        files.write_bytes(self.cache / f"{stem(path)}.json", msgspec.json.encode(entry))

    def drop(self, path: Path) -> None:
        """Forget a photo that can no longer be done, so that no stale graph stands for it."""
        for stale in self.cache / f"{stem(path)}.json", self._picture(path), self._thumbnail(path):
            files.remove(stale)

    def finish(self, with_coco: bool) -> None:
        """List every photo that was ever done into this folder, named from their common root."""
        entries = [
            msgspec.json.decode(p.read_bytes(), type=Entry) for p in self.cache.glob("*.json")
        ]
        entries.sort(key=lambda entry: entry.path)
        root = os.path.commonpath([entry.root for entry in entries] or ["."])
        for entry in entries:
            entry.record.image = Path(entry.path).relative_to(root).as_posix()
        records = [entry.record for entry in entries]
        contents = {
            GRAPHS: jsonl.encode(records),
            "index.html": render_page(records, [stem(Path(entry.path)) for entry in entries]),
        }
        if with_coco or (self.folder / coco.FILE).exists():
            contents[coco.FILE] = coco.encode(records)
        for name, content in contents.items():
            self._receipt(content).touch()
            files.write_bytes(self.folder / name, content)
