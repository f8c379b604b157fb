"""A model's graphs of a video."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ovsgt.core.errors import InputError
from ovsgt.prediction.model import Model, Request
from ovsgt.video.frames import Frame, read_frames
from ovsgt.video.smoothing import LOYALTY, Smoother
from ovsgt.viz.scene_graph import SceneGraph

FPS = 2.0


class Watcher:
    def __init__(self, model: Model, request: Request, fps: float) -> None:
        if not 0 < fps < math.inf:
            raise InputError(f"fps is {fps}: give the frames to read a second, above 0")
        self.model, self.fps = model, fps
        self.min_score = model.decoder(request).params.min_score
        # A score that dips must still count toward its mean.
        self.request = replace(request, min_score=self.min_score / LOYALTY**2)
        model.names(request)

    def look(self, name: str, frame: Frame) -> SceneGraph:
        """One frame's own graph."""
        return self.model.graph(name, frame.image(), None, self.request)

    def frames(
        self, video: Path, look: Callable[[str, Frame], SceneGraph]
    ) -> Iterator[tuple[Frame, SceneGraph | None]]:
        """Every frame, and for a sample its smoothed graph."""
        smooth = Smoother(self.fps, self.min_score)
        for frame in read_frames(video, self.fps):
            graph = look(f"{video.name}#t={frame.time}", frame) if frame.is_sample else None
            yield frame, graph and smooth(graph, frame.time, frame.is_cut)

    def graphs(self, video: Path) -> Iterator[SceneGraph]:
        return (graph for _, graph in self.frames(video, self.look) if graph)


def watch(
    model: Model,
    video: str | os.PathLike[str],
    *,
    fps: float = FPS,
    objects: Sequence[str] | str | None = None,
    predicates: Sequence[str] | str | None = None,
    min_score: float | None = None,
) -> Iterator[SceneGraph]:
    """A graph for `fps` frames a second, each with a `time`, and its objects with a `track`."""
    request = Request.of(objects=objects, predicates=predicates, min_score=min_score)
    return Watcher(model, request, fps).graphs(Path(video))
