"""Many photos, one after another: what `ovsgt predict` does."""

import errno
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from ovsgt.core.errors import InputError, ModelError
from ovsgt.data.formats.jsonl import read_records
from ovsgt.data.formats.records import Record, check_box_convention, to_scenes
from ovsgt.data.photos import read_photo
from ovsgt.prediction.folders import Photo
from ovsgt.prediction.given import given_boxes
from ovsgt.prediction.model import Model, Request
from ovsgt.prediction.output import Output
from ovsgt.runtime import files
from ovsgt.viz.scene_graph import SceneGraph


class Boxes:
    """The records of `--boxes`. A photo takes the one whose "image" is its path's longest end."""

    def __init__(self, source: Path, photos: Sequence[Photo]) -> None:
        records = [msgspec.structs.replace(record, relations=[]) for record in read_records(source)]
        for record in records:
            record.image = Path(record.image.strip().replace("\\", "/")).as_posix()
        check_box_convention(to_scenes(records, source, named=False), source)
        by_name = {Path(record.image).parts: record for record in records}
        self.source = source
        self.records: dict[Photo, Record] = {}
        owners: dict[str, Photo] = {}
        for photo in photos:
            parts = Path(files.utf8(str(photo.path))).parts
            ends = (parts[start:] for start in range(len(parts)))
            if match := next(filter(None, map(by_name.get, ends)), None):
                self.records[photo] = match
                if (owner := owners.setdefault(match.image, photo)) != photo:
                    raise InputError(
                        f"{source}, image {match.image}: ambiguous, as it fits {owner.name} and "
                        f"{photo.name}; give more of the photo's path"
                    )

    def of(self, photo: Photo) -> Record:
        if photo not in self.records:
            raise InputError(f"{self.source}: no record for {photo.name}; add one")
        return self.records[photo]


class Run:
    def __init__(self, model: Model, request: Request, boxes: Boxes | None) -> None:
        self.model, self.request, self.boxes = model, request, boxes
        model.decoder(request)
        model.names(request)

    def __call__(
        self, photos: Sequence[Photo], output: Output | None
    ) -> Iterator[SceneGraph | InputError]:
        """Each photo's graph, or why it has none. Only what would fail them all is raised."""
        for photo in photos:
            try:
                yield self._one(photo, output)
            except ModelError:
                raise
            except InputError as error:
                yield error
            except Exception as error:
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                yield InputError(f"{photo.name}: {type(error).__name__}: {error}; try it again")

    def _one(self, photo: Photo, output: Output | None) -> SceneGraph:
        """With an `output`, a finished photo is not done again."""
        record = self.boxes.of(photo) if self.boxes else None
        content = files.content_digest(photo.path) if output and photo.path.is_file() else ""
        key = (
            files.digest([self.model.fingerprint, self.request, content, record]) if output else ""
        )
        if output and (finished := output.finished(photo, key)):
            return replace(SceneGraph.from_record(finished), image=photo.name)

        image = read_photo(photo.path)
        given = given_boxes(record, image, self.boxes.source) if record and self.boxes else None
        cache = output.frozen if output else None
        graph = self.model.graph(photo.name, image, given, self.request, cache)
        if output:
            output.add(photo, content, key, graph, image)
        return graph
