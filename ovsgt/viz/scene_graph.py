"""One photo's objects and relations."""

import io
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec
from PIL import Image

from ovsgt.core import words
from ovsgt.core.errors import printable
from ovsgt.data.formats.records import Object, Record, Relation
from ovsgt.runtime.files import utf8
from ovsgt.viz.drawing import draw

if TYPE_CHECKING:
    import networkx
    import pandas


@dataclass(frozen=True, repr=False)
class SceneGraph:
    """A relation's `subject` and `object` index `objects`. The best relation is first."""

    image: str
    width: int
    height: int
    objects: list[Object]
    relations: list[Relation]
    photo: Image.Image | None = field(default=None, compare=False)
    time: float | None = None  # Of a video's frame, in seconds.
    # Names that the model half saw, with their probabilities. `ovsgt search` goes by them.
    glimpsed: dict[str, float] = field(default_factory=dict, compare=False)

    @classmethod
    def from_record(cls, record: Record, photo: Image.Image | None = None) -> SceneGraph:
        size = record.width or 0, record.height or 0
        return cls(record.image, *size, record.objects, record.relations, photo)

    def to_record(self) -> Record:
        return Record(
            image=utf8(self.image),
            width=self.width,
            height=self.height,
            objects=self.objects,
            relations=self.relations,
        )

    def to_dict(self) -> dict[str, Any]:
        """The record of the project's JSONL format."""
        record = msgspec.json.decode(msgspec.json.encode(self.to_record()))
        return record if self.time is None else {"time": self.time} | record

    def to_pandas(self) -> pandas.DataFrame:
        """One row a relation."""
        import pandas

        columns = ["subject", "predicate", "object", "score", "subject_box", "object_box"]
        ends = [(self.objects[r.subject], r, self.objects[r.object]) for r in self.relations]
        rows = [(s.label, r.predicate, o.label, r.score, s.box, o.box) for s, r, o in ends]
        return pandas.DataFrame(rows, columns=columns)

    def to_networkx(self) -> networkx.MultiDiGraph:
        """Nodes, which are indices into `objects`, and edges have the fields of the record."""
        import networkx

        graph = networkx.MultiDiGraph(image=self.image)
        graph.add_nodes_from(enumerate(map(msgspec.structs.asdict, self.objects)))
        for r in self.relations:
            graph.add_edge(r.subject, r.object, predicate=r.predicate, score=r.score)
        return graph

    def names(self) -> list[str]:
        """The objects' labels, numbered by their tracks, or else where several share one."""
        labels, names = [printable(item.label or "") for item in self.objects], []
        for index, (label, item) in enumerate(zip(labels, self.objects, strict=True)):
            number = labels[: index + 1].count(label) if labels.count(label) > 1 else None
            tag = number if item.track is None else item.track
            names.append(label if tag is None else f"{label} {printable(str(tag))}")
        return names

    def unrelated(self) -> list[int]:
        """The indices of the objects that take part in no relation."""
        related = {end for r in self.relations for end in (r.subject, r.object)}
        return [index for index in range(len(self.objects)) if index not in related]

    def each(self, subject: str, predicate: str, object: str) -> dict[int, float]:
        """Every `subject`'s index, with its score for this relation. It is 0 for one without it."""
        subject, predicate, object = map(words.normalise, (subject, predicate, object))
        scores = {n: 0.0 for n, item in enumerate(self.objects) if item.label == subject}
        for r in self.relations:
            ending = r.predicate, self.objects[r.object].label
            if r.subject in scores and ending == (predicate, object):
                scores[r.subject] = max(scores[r.subject], 1 if r.score is None else r.score)
        return scores

    def draw(self) -> Image.Image:
        """The photo with boxes and arrows, and the graph beside it."""
        return draw(self.to_record(), self.names(), self.photo)

    def __repr__(self) -> str:
        names = self.names()
        lines = [
            f"  {r.score:.2f}  {names[r.subject]} → {printable(r.predicate)} → {names[r.object]}"
            for r in self.relations
        ]
        if others := ", ".join(names[index] for index in self.unrelated()):
            lines.append(f"  {'other objects' if lines else 'objects'}: {others}")
        if not self.relations:
            lines.append("  no relations found")
        return "\n".join([printable(self.image), *lines])

    def _repr_png_(self) -> bytes:
        self.draw().save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue()
