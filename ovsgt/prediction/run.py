"""Many photos, one after another: what `ovsgt predict` does."""

import errno
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ovsgt.core.errors import InputError, ModelError
from ovsgt.data.photos import read_photo
from ovsgt.prediction.box_files import Boxes
from ovsgt.prediction.folders import Photo
from ovsgt.prediction.frozen import photo_pass
from ovsgt.prediction.given import given_boxes
from ovsgt.prediction.model import Model, Request
from ovsgt.prediction.output import Output
from ovsgt.runtime import files
from ovsgt.viz.scene_graph import SceneGraph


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
        passing = photo_pass(image, output.frozen if output else None)
        graph = self.model.graph(photo.name, image, given, self.request, passing)
        if output:
            output.add(photo, content, key, graph, image)
        return graph
