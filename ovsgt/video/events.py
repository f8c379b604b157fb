"""When each relation began, and when it ended."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from ovsgt.viz.scene_graph import SceneGraph

COLUMNS = "subject", "predicate", "object", "from", "to", "subject_track", "object_track", "score"


@dataclass
class _Event:
    subject: str | None
    predicate: str
    object: str | None
    start: float | None
    end: float | None
    subject_track: int | str | None
    object_track: int | str | None
    score: float


def _events(graphs: Iterable[SceneGraph]) -> Iterator[_Event]:
    going: dict[object, _Event] = {}
    for graph in graphs:
        for event in going.values():
            event.end = graph.time
        before, going = going, {}
        for r in graph.relations:
            s, o = graph.objects[r.subject], graph.objects[r.object]
            key = s.track, r.predicate, o.track
            if key not in before:
                times = graph.time, graph.time
                yield before.setdefault(
                    key, _Event(s.label, r.predicate, o.label, *times, s.track, o.track, 0)
                )
            going[key] = event = before[key]
            event.score = max(event.score, r.score or 0)


def events(graphs: Iterable[SceneGraph]) -> pd.DataFrame:
    """A row for each stretch of a video's graphs in which a relation is shown, with its best score.

    It lasts up to the first graph without it, or to the last graph.
    """
    finished = list(_events(graphs))
    return pd.DataFrame([list(vars(event).values()) for event in finished], columns=COLUMNS)
