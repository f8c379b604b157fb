"""Many photos, one after another: what `ovsgt predict` does."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import msgspec

from ovsgt.core.errors import InputError, ModelError
from ovsgt.data.formats.jsonl import read_records
from ovsgt.data.formats.records import Record, check_box_convention, to_scenes
from ovsgt.data.photos import SUFFIXES, read_photo
from ovsgt.model.network import CARD, WEIGHTS
from ovsgt.prediction.given import given_boxes
from ovsgt.prediction.model import Model, Request
from ovsgt.prediction.output import Output
from ovsgt.runtime import files
from ovsgt.viz.scene_graph import SceneGraph


@dataclass(frozen=True)
class Photo:
    path: Path  # Absolute.
    root: Path  # The folder that the user named, or the photo's own.
    name: str  # Its path below the folder that holds all roots.


def find_photos(arguments: Sequence[Path]) -> list[Photo]:
    """The files named, and the photos at any depth in the folders named, hidden ones aside."""
    roots: dict[Path, Path] = {}
    for argument in arguments:
        path = Path(os.path.abspath(argument))  # noqa: PTH100 - a link keeps its own name
        if not path.is_dir():
            roots.setdefault(path, path.parent)
            continue
        for folder, subfolders, names in os.walk(path):
            # An --out folder, this run's or another's, is known by its cache.
            ours = ("pictures", "thumbnails") if Path(folder, ".cache").is_dir() else ()
            subfolders[:] = sorted(n for n in subfolders if not n.startswith(".") and n not in ours)
            for name in sorted(names):
                if not name.startswith(".") and Path(name).suffix.lower() in SUFFIXES:
                    roots.setdefault(Path(folder, name), path)
    if not roots:
        raise InputError(
            f"{', '.join(map(str, arguments))}: no photos there; name a photo or a folder of them"
        )
    common = os.path.commonpath(set(roots.values()))
    return [Photo(path, root, path.relative_to(common).as_posix()) for path, root in roots.items()]


class Boxes:
    """The records of `--boxes`. Each belongs to the photo whose path ends with its "image"."""

    def __init__(self, source: Path) -> None:
        records = [msgspec.structs.replace(record, relations=[]) for record in read_records(source)]
        check_box_convention(to_scenes(records, source, named=False), source)
        self.source = source
        self.records = {
            Path(record.image.strip().replace("\\", "/")).parts: record for record in records
        }

    def of(self, photo: Photo) -> Record:
        parts = photo.path.parts
        for start in range(len(parts)):
            if record := self.records.get(parts[start:]):
                return record
        raise InputError(f"{self.source}: no record for {photo.name}; add one")


class Run:
    """With an `output`, finished photos and their detections are reused."""

    def __init__(
        self, model: Model, request: Request, boxes: Boxes | None, output: Output | None
    ) -> None:
        self.model, self.request, self.boxes, self.output = model, request, boxes, output
        weights = [(model.folder / name).read_bytes() for name in (CARD, WEIGHTS)] if output else []
        self.key = files.digest([version("ovsgt"), request, *(sha256(w).digest() for w in weights)])
        model.scorer(request)

    def __call__(self, photos: Sequence[Photo]) -> Iterator[SceneGraph | InputError]:
        """Each photo's graph, or what is wrong with that photo."""
        for photo in photos:
            try:
                yield self._one(photo)
            except ModelError:
                raise
            except InputError as error:
                if self.output:
                    self.output.drop(photo.path)
                yield error

    def _one(self, photo: Photo) -> SceneGraph:
        model, output = self.model, self.output
        record = self.boxes.of(photo) if self.boxes else None
        stamp = files.stamp(photo.path) if photo.path.is_file() else None
        key = files.digest([self.key, stamp, record])
        if output and (finished := output.finished(photo.path, key)):
            return replace(SceneGraph.from_record(finished), image=photo.name)

        image = read_photo(photo.path)
        given = given_boxes(record, image, self.boxes.source) if record and self.boxes else None
        look_key = files.digest(
            [model.card.detector, stamp, record and [o.box for o in record.objects]]
        )
        sighting = output.sighting(look_key) if output else None
        if sighting is None and (sighting := model.look(image, given)) and output:
            output.add_sighting(look_key, sighting)
        graph = model.describe(photo.name, image, sighting, given, self.request)
        if output:
            output.add(photo.path, photo.root, key, graph, image)
        return graph
