"""The `--out` folder: graphs, pictures and a page. No run takes a photo out of it."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from PIL import Image

from ovsgt.core.errors import InputError
from ovsgt.data.formats import coco, jsonl
from ovsgt.data.formats.records import Record
from ovsgt.prediction import glimpses, pictures
from ovsgt.prediction.folders import Photo, common_root
from ovsgt.prediction.ledger import CACHE, PAGE, Entry, Ledger, shown
from ovsgt.prediction.seals import is_sealed, sealed
from ovsgt.runtime import files
from ovsgt.runtime.cache import Cache
from ovsgt.viz.page import DATA, render_page
from ovsgt.viz.scene_graph import SceneGraph

GRAPHS = "graphs.jsonl"
ENCODERS = {GRAPHS: jsonl.encode, coco.FILE: coco.encode}
OLD_TEMPLATE = "6c95f95a5376ff17"  # How the SHA-256 of 0.2.0's page.html starts. It had no seal.


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Keep the folder for one run."""
    files.make_private(folder)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / CACHE / "lock", blocking=False))
        except Timeout:
            raise InputError(
                f"{folder}: another run is writing there; wait for it or choose another --out"
            ) from None
        yield


@contextmanager
def open_output(folder: Path, photos: Sequence[Photo], with_coco: bool) -> Iterator[Output]:
    """List what is finished, however the run ends."""
    with ExitStack() as stack:
        output = Output(folder.resolve(), photos)
        stack.callback(output.frozen.trim)
        stack.callback(output.publish, with_coco)
        yield output


class Output:
    def __init__(self, folder: Path, photos: Sequence[Photo]) -> None:
        self.folder, self.cache = folder, folder / CACHE
        self.frozen = Cache(self.cache / "frozen")  # For a later run with other words.
        self._published = list(shown(folder).values())
        for name in *ENCODERS, PAGE:
            self._check_is_ours(folder / name)
        self.ledger = Ledger(folder, [photo.path for photo in photos], common_root(photos))
        graphs = folder / GRAPHS
        if graphs.exists() and graphs.read_bytes().count(b"\n") > len(self.ledger.entries):
            raise InputError(f"{graphs}: the only copy of some graphs; move it to keep them")
        self._stems = {entry.stem for entry in self.ledger.entries.values()}
        for name in ".", CACHE, *pictures.FOLDERS:
            files.remove_abandoned(folder / name)

    def finished(self, photo: Photo, key: str) -> Record | None:
        """The photo's graph, if an earlier run made it with the same `key`."""
        entry = self.ledger.entries.get(photo.path)
        if entry and entry.key == key and all(map(Path.exists, self._pictures(entry.stem))):
            return entry.record
        return None

    def add(
        self, photo: Photo, content: str, key: str, graph: SceneGraph, image: Image.Image
    ) -> None:
        """The new pictures replace the old only once everything is on the disk."""
        old = self.ledger.entries.get(photo.path)
        root = os.path.commonpath([photo.root, old.root if old else photo.root])
        stem, record = self._stem(photo.path), graph.to_record()
        entry = Entry(
            str(photo.path), root, key, record, stem, content, str(self.folder), graph.glimpsed
        )
        jpegs = pictures.jpeg(graph.draw()), pictures.thumbnail(image)
        with ExitStack() as stack:
            for path, jpeg in zip(self._pictures(stem), jpegs, strict=True):
                stack.enter_context(files.atomic(path)).write_bytes(jpeg)
            self.ledger.add(entry)
        self._stems.add(stem)

    def publish(self, with_coco: bool) -> None:
        """List every photo. A file that was edited meanwhile stays, and ours goes beside it."""
        by_stem = self.ledger.records()
        records = list(by_stem.values())
        glimpsed = {entry.record.image: entry.glimpsed for entry in self.ledger.entries.values()}
        files.save(self.folder / glimpses.FILE, glimpses.Glimpses.of(glimpsed))
        contents = {GRAPHS: jsonl.encode(records)}
        if with_coco or (self.folder / coco.FILE).exists():
            contents[coco.FILE] = coco.encode(records)
        contents[PAGE] = sealed(render_page(records, list(by_stem)))
        notes = []
        for name, content in contents.items():
            files.write_bytes(self._receipt(content), b"")
            try:
                with files.atomic(path := self.folder / name) as partial:
                    partial.write_bytes(content)
                    self._check_is_ours(path)
            except InputError:
                beside = path.with_stem(f"{path.stem}-{_sha256(content)[:8]}")
                files.write_bytes(beside, content)
                notes.append(f"{name} was edited meanwhile, so this run's is {beside.name}")
        if notes:
            raise InputError(f"{self.folder}: {', and '.join(notes)}; merge them as you see fit")

    def _pictures(self, stem: str) -> list[Path]:
        return pictures.paths(self.folder, stem)

    def _stem(self, photo: Path) -> str:
        """The photo's earlier stem, or a new one where writing would replace a user's file."""

        def is_free(stem: str) -> bool:
            return all(is_sealed(path) or not path.exists() for path in self._pictures(stem))

        old = self.ledger.entries.get(photo)
        # Version 0.2.0 sealed neither picture.
        if old and (is_free(old.stem) or not any(map(is_sealed, self._pictures(old.stem)))):
            return old.stem
        return next(s for s in pictures.stems(photo) if s not in self._stems and is_free(s))

    def _receipt(self, content: bytes) -> Path:
        """The mark that this content was ours."""
        return self.cache / f"{_sha256(content)}.written"

    def _check_is_ours(self, path: Path) -> None:
        if not self._is_ours(path):
            raise InputError(
                f"{path}: edited, or not written by `ovsgt predict`; "
                "move it or choose another --out"
            )

    def _is_ours(self, path: Path) -> bool:
        """Whether a listing may be replaced. Where the receipts are gone, the page vouches."""
        if not path.exists() or self._receipt(content := path.read_bytes()).exists():
            return True
        if path.name in ENCODERS:
            return content == ENCODERS[path.name](self._published)
        return is_sealed(path) or _sha256(DATA.sub(b"{{data}}", content)).startswith(OLD_TEMPLATE)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
