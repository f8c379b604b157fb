"""What `--out` gets for a video: its records, its events and an annotated copy."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
import msgspec
from PIL import Image

from ovsgt.data.formats.records import Record
from ovsgt.evaluation.labels import as_cell
from ovsgt.prediction import pictures
from ovsgt.prediction.folders import ANNOTATED, EVENTS
from ovsgt.prediction.ledger import CACHE
from ovsgt.prediction.output import GRAPHS
from ovsgt.runtime import files
from ovsgt.runtime.code import logic_digest
from ovsgt.video.events import events
from ovsgt.video.frames import DamagedError, Frame
from ovsgt.video.watch import Watcher
from ovsgt.viz.drawing import layer
from ovsgt.viz.scene_graph import SceneGraph

FOLDER = "videos"
LONGEST_SIDE = 1280
TICK = Fraction(1, 1000)


class Journal:
    """Each sample's own graph, in order. A later run reads them back in place of the model."""

    def __init__(self, file: BinaryIO, watcher: Watcher) -> None:
        self.file, self.watcher = file, watcher
        file.seek(0)

    def look(self, name: str, frame: Frame) -> SceneGraph:
        start, line = self.file.tell(), self.file.readline()
        try:
            time, record = msgspec.json.decode(line, type=tuple[float, Record])
            if time == frame.time and line.endswith(b"\n"):
                return replace(SceneGraph.from_record(record), image=name)
        except msgspec.DecodeError:  # The end, or a line that was cut off.
            pass
        self.file.seek(self.file.truncate(start))
        graph = self.watcher.look(name, frame)
        self.file.write(msgspec.json.encode([frame.time, graph.to_record()]) + b"\n")
        self.file.flush()
        return graph


class Film:
    """An MP4 of all frames, each under the latest graph."""

    def __init__(self, container: av.container.OutputContainer, size: tuple[int, int]) -> None:
        zoom = min(LONGEST_SIDE / max(size), 2)
        width, height = (max(round(side * zoom / 2), 1) * 2 for side in size)  # H.264's are even.
        self.container, self.size = container, (width, height)
        self.stream = container.add_stream(
            "libx264", options={"preset": "veryfast"}, width=width, height=height, time_base=TICK
        )
        self.layer = Image.new("RGBA", self.size)

    def add(self, frame: Frame, graph: SceneGraph | None) -> None:
        if graph:
            self.layer = layer(graph.to_record(), self.size)
        image = frame.image(self.size)
        image.paste(self.layer, mask=self.layer)
        drawn = av.VideoFrame.from_image(image)
        drawn.pts, drawn.time_base = round(frame.time / TICK), TICK
        self.container.mux(self.stream.encode(drawn))


@contextmanager
def _film(path: Path, size: tuple[int, int]) -> Iterator[Film]:
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        yield (film := Film(container, size))
        container.mux(film.stream.encode(None))


def _write_events(folder: Path) -> None:
    def graphs() -> Iterator[SceneGraph]:
        with (folder / GRAPHS).open("rb") as file:
            for fields in map(json.loads, file):
                graph = SceneGraph.from_record(msgspec.convert(fields, Record))
                yield replace(graph, time=fields["time"])

    table = events(graphs()).map(lambda cell: as_cell(cell) if isinstance(cell, str) else cell)
    table.to_csv(folder / EVENTS, index=False, lineterminator="\n")


class VideoOutput:
    """A folder is named by all that its content depends on, so a finished one is never touched."""

    def __init__(self, out: Path, video: Path, watcher: Watcher) -> None:
        parts = watcher.model.fingerprint, watcher.request, watcher.fps, logic_digest(__name__)
        key = files.digest([files.content_digest(video), *parts])
        self.video, self.watcher = video, watcher
        self.folder = out / FOLDER / f"{pictures.plain_stem(video)}-{key[:8]}"
        self._journal = out / CACHE / f"video-{key}.jsonl"

    def graphs(self) -> Iterator[SceneGraph]:
        with self._journal.open("a+b") as file:
            frames = self.watcher.frames(self.video, Journal(file, self.watcher).look)
            if self.folder.exists():
                yield from (graph for _, graph in frames if graph)
            else:
                yield from self._written(frames)

    def _written(self, frames: Iterator[tuple[Frame, SceneGraph | None]]) -> Iterator[SceneGraph]:
        """If the video fails midway, the folder has all up to there."""
        for partial in self.folder.parent.glob("*.partial"):  # Of a run that was killed.
            files.remove(partial)
        film, failure = None, None
        with files.atomic(self.folder) as folder:
            folder.mkdir()
            with ExitStack() as stack, (folder / GRAPHS).open("w", encoding="utf-8") as records:
                try:
                    for frame, graph in frames:
                        film = film or stack.enter_context(_film(folder / ANNOTATED, frame.size))
                        film.add(frame, graph)
                        if graph:
                            print(json.dumps(graph.to_dict()), file=records)
                            yield graph
                except DamagedError as error:
                    failure = error
            _write_events(folder)
        if failure:
            raise failure
