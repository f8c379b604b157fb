"""From each frame's own graph to one that lasts: objects get tracks, and words get inertia."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import count

import msgspec
import numpy as np
import supervision as sv
from trackers import BIoU, ByteTrackTracker

from ovsgt.core.boxes import MATCH_IOU, iou
from ovsgt.data.formats.records import Object, Relation
from ovsgt.viz.scene_graph import SceneGraph

MEMORY = 1.0  # Seconds. A score is a running mean that forgets over this time.
PATIENCE = 2.0  # Seconds for which a missed object's relations go on, at its last box.
LOYALTY = 3  # What is shown stays, until it scores this many times too little.
LEAST_IOU = 0.2  # Between a box and where its track was expected,
REACH = 1.0  # once both have grown by this many of their sides for each second between frames.


@dataclass
class Votes:
    """Running means of some words' scores, and the word that is shown."""

    scores: dict[str, float] = field(default_factory=dict)
    shown: str | None = None

    def add(self, word: str | None, score: float, weight: float, least: float) -> None:
        self.scores = {w: s * (1 - weight) for w, s in self.scores.items() if s > 1e-4}
        if word is not None:
            self.scores[word] = self.scores.get(word, 0) + weight * score
        claims = {w: s * (LOYALTY if w == self.shown else 1) for w, s in self.scores.items()}
        best = max(claims, key=claims.__getitem__, default=None)
        self.shown = best if best is not None and claims[best] >= least else None

    @property
    def score(self) -> float:
        return float(f"{self.scores[self.shown or '']:.5g}")


class Smoother:
    def __init__(self, fps: float, min_score: float) -> None:
        self.fps, self.min_score, self._numbers = fps, min_score, count(1)
        self._start(0)

    def _start(self, time: float) -> None:
        """Forget the scene before. Tracks go on counting, so none is used twice."""
        self._tracker = ByteTrackTracker(
            frame_rate=self.fps,
            lost_track_buffer=round(30 * (PATIENCE + 2 / self.fps)),  # It counts in thirtieths.
            track_activation_threshold=0,
            high_conf_det_threshold=0,
            minimum_consecutive_frames=1,
            minimum_iou_threshold=LEAST_IOU,
            iou=BIoU(buffer_ratio=REACH / self.fps),
        )
        self._tracks: dict[int, int] = defaultdict(self._numbers.__next__)
        self._last: dict[int, tuple[float, Object]] = {}
        self._names: dict[int, Votes] = defaultdict(Votes)
        self._pairs: dict[tuple[int, int], Votes] = defaultdict(Votes)
        self._time, self._mass = time, 0.0

    def _follow(self, objects: list[Object]) -> dict[int, int]:
        """The track of each object, by its index. The tracker believes one on its second sight."""
        boxes = np.array([item.box for item in objects], float).reshape(-1, 4) + np.array(
            [0, 0, 1, 1]
        )
        tracked = self._tracker.update(sv.Detections(boxes, data={"index": np.arange(len(boxes))}))
        numbers = np.asarray(tracked.tracker_id).tolist()
        pairs = sorted(zip(tracked.data.get("index", []), numbers, strict=True))
        return {int(index): self._tracks[number] for index, number in pairs if number >= 0}

    def _is_other(self, item: Object, track: int) -> bool:
        """The tracker knows no names. Where a shirt is missed, it would hop to the trousers."""
        if track not in self._last or item.label == self._names[track].shown:
            return False
        return float(iou(np.array(item.box), np.array(self._last[track][1].box))) < MATCH_IOU

    def __call__(self, graph: SceneGraph, time: float, is_cut: bool) -> SceneGraph:
        if is_cut:
            self._start(time)
            self._follow(graph.objects)
        followed = self._follow(graph.objects).items()
        tracks = {n: track for n, track in followed if not self._is_other(graph.objects[n], track)}
        self._mass = 1 + self._mass * math.exp((self._time - time) / MEMORY)
        self._time, weight = time, 1 / self._mass

        for index, track in tracks.items():
            item = graph.objects[index]
            self._last[track] = time, item
            self._names[track].add(item.label, item.score or 0, weight, least=0)
        seen = {
            (tracks[r.subject], tracks[r.object]): (r.predicate, r.score or 0)
            for r in graph.relations
            if r.subject in tracks and r.object in tracks
        }
        missed = self._last.keys() - tracks.values()  # They say nothing of their relations.
        for pair in filter(missed.isdisjoint, {*seen, *self._pairs}):
            predicate, score = seen.get(pair, (None, 0))
            self._pairs[pair].add(predicate, score, weight, self.min_score)
            if not self._pairs[pair].scores:
                del self._pairs[pair]
        for track in [track for track, (last, _) in self._last.items() if time - last > PATIENCE]:
            del self._last[track], self._names[track]
        return self._shown(graph, time)

    def _shown(self, graph: SceneGraph, time: float) -> SceneGraph:
        pairs = [p for p in sorted(self._pairs) if self._pairs[p].shown and {*p} <= {*self._last}]
        present = {track for track, (last, _) in self._last.items() if last == time}
        tracks = sorted(present.union(*pairs))
        objects = [
            msgspec.structs.replace(
                self._last[track][1], label=self._names[track].shown, track=track
            )
            for track in tracks
        ]
        relations = [
            Relation(tracks.index(s), votes.shown or "", tracks.index(o), votes.score)
            for (s, o), votes in zip(pairs, map(self._pairs.__getitem__, pairs), strict=True)
        ]
        relations.sort(key=lambda relation: -(relation.score or 0))
        return replace(graph, objects=objects, relations=relations, time=time)
