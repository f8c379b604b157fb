"""A video of slow pans over still photos, in which nothing changes but the view."""

import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import ImageOps

import ovsgt
from benchmarks.harness import report
from ovsgt.core.boxes import MATCH_IOU, iou
from ovsgt.data.photos import read_photo
from ovsgt.prediction.model import Request
from ovsgt.video.frames import Frame
from ovsgt.video.watch import FPS, Watcher
from ovsgt.viz.scene_graph import SceneGraph
from tests.clips import pan, write_clip

SIZE = 640, 480


def _lasting(before: SceneGraph, after: SceneGraph, least: float) -> list[bool]:
    """Whether each relation is there again, in the same words and with boxes that match."""

    def shown(graph: SceneGraph) -> list[tuple[object, np.ndarray]]:
        ends = [(graph.objects[r.subject], r, graph.objects[r.object]) for r in graph.relations]
        return [
            ((s.label, r.predicate, o.label), np.array([s.box, o.box]))
            for s, r, o in ends
            if (r.score or 0) >= least
        ]

    return [
        any(words == w and iou(boxes, b).min() >= MATCH_IOU for w, b in shown(after))
        for words, boxes in shown(before)
    ]


def measure(paths: list[Path], frames: int) -> None:
    watcher, own = Watcher(ovsgt.load(), Request(), FPS), []

    def look(name: str, frame: Frame) -> SceneGraph:
        own.append(watcher.look(name, frame))
        return own[-1]

    images = [view for path in paths for view in pan(ImageOps.fit(read_photo(path), SIZE), frames)]
    with tempfile.TemporaryDirectory() as name:
        clip = write_clip(Path(name, "pans.mp4"), images, np.arange(len(images)) / FPS)
        start = time.perf_counter()
        smoothed = [graph for _, graph in watcher.frames(clip, look) if graph]
        report(
            "a frame, decoded and smoothed", f"{(time.perf_counter() - start) / len(images):.2f} s"
        )
    for label, graphs, least in ("each alone", own, watcher.min_score), ("smoothed", smoothed, 0):
        steps = (pair for n, pair in enumerate(pairwise(graphs), 1) if n % frames)
        lasts = [last for pair in steps for last in _lasting(*pair, least)]
        report(f"relations that last to the next frame, {label}", f"{sum(lasts)} of {len(lasts)}")
    cuts = list(pairwise(smoothed))[frames - 1 :: frames]
    ended = sum(
        {o.track for o in a.objects}.isdisjoint(o.track for o in b.objects) for a, b in cuts
    )
    report("cuts that end every track", f"{ended} of {len(cuts)}")
