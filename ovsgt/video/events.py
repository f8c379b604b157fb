"""When each relation began, and when it ended."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from ovsgt.viz.scene_graph import SceneGraph

COLUMNS = "subject", "predicate", "object", "from", "to", "subject_track", "object_track", "score"


Key = tuple[object, str, object]  # The subject's track, the predicate, and the object's track.


@dataclass
class _Event:
    key: Key
    start: float | None
    end: float | None
    score: float = 0
    names: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)

    def row(self) -> tuple[object, ...]:
        (first, predicate, second), (subject, object_) = self.key, self.names.most_common()[0][0]
        return subject, predicate, object_, self.start, self.end, first, second, self.score


def events(graphs: Iterable[SceneGraph]) -> pd.DataFrame:
    """A row for each stretch of a video's graphs in which a relation is shown.

    It lasts up to the first graph without it, and has its commonest names and its best score.
    """
    found: list[_Event] = []
    going: dict[Key, _Event] = {}
    for graph in graphs:
        for event in going.values():
            event.end = graph.time
        before, going = going, {}
        for r in graph.relations:
            s, o = graph.objects[r.subject], graph.objects[r.object]
            key = s.track, r.predicate, o.track
            if key not in before:
                found.append(_Event(key, graph.time, graph.time))
            going[key] = event = before.get(key) or found[-1]
            event.score = max(event.score, r.score or 0)
            event.names[s.label, o.label] += 1
    return pd.DataFrame([event.row() for event in found], columns=COLUMNS)
