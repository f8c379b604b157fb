"""Label Studio's JSON: tasks to import, the config that shows them, and what it exports.

Its boxes are in percent of the upright photo, and turn clockwise about their top left corner.
"""

import cmath
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree import ElementTree

import msgspec

from ovsgt.core import words
from ovsgt.core.errors import InputError
from ovsgt.data.formats import jsonl
from ovsgt.data.formats.part import check_sizes, with_photos
from ovsgt.data.formats.records import Object, Record, Relation, read_json, to_scenes
from ovsgt.runtime import files

TASKS, CONFIG = "tasks.json", "config.xml"


class _Value(msgspec.Struct):
    x: float | None = None
    y: float = 0
    width: float = 0
    height: float = 0
    rotation: float = 0
    rectanglelabels: list[str] | None = None


class _Result(msgspec.Struct):
    type: str
    id: str = ""
    value: _Value | None = None
    original_width: int = 0
    original_height: int = 0
    from_id: str = ""
    to_id: str = ""
    direction: str = "right"
    labels: list[str] | None = None


class _Annotation(msgspec.Struct):
    result: list[_Result]
    was_cancelled: bool = False
    updated_at: str = ""


class _Data(msgspec.Struct):
    image: str
    name: str = ""  # The record's own, in our tasks.


class _Task(msgspec.Struct):
    data: _Data
    annotations: list[_Annotation] = []


def _config(names: Iterable[str], predicates: Iterable[str]) -> str:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoomControl="true")
    boxes = ElementTree.SubElement(
        view, "RectangleLabels", name="label", toName="image", canRotate="false"
    )
    relations = ElementTree.SubElement(view, "Relations", choice="multiple")
    for parent, tag, values in (boxes, "Label", names), (relations, "Relation", predicates):
        for value in sorted(set(values)):
            if "$" in value:
                raise InputError(f"{value!r}: Label Studio takes a $ for a variable; reword it")
            ElementTree.SubElement(parent, tag, value=value)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"


def _results(record: Record, width: int, height: int) -> Iterator[dict[str, Any]]:
    for index, item in enumerate(record.objects):
        x1, y1, x2, y2 = (
            100 * v / side for v, side in zip(item.box, (width, height) * 2, strict=True)
        )
        box = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
        yield {
            "id": f"box{index}",
            "type": "rectanglelabels",
            "from_name": "label",
            "to_name": "image",
            "original_width": width,
            "original_height": height,
            "value": box | {"rectanglelabels": [words.normalise(item.label or "")]},
        }
    pairs: dict[tuple[int, int], list[str]] = {}  # It keeps one arrow for a pair.
    for r in record.relations:
        pairs.setdefault((r.subject, r.object), []).append(words.normalise(r.predicate))
    for (subject, object_), labels in pairs.items():
        ends = {"from_id": f"box{subject}", "to_id": f"box{object_}"}
        yield {"type": "relation", "direction": "right", "labels": labels} | ends


def to_label_studio(
    graphs: str | Path,
    photos: str | Path,
    out: str | Path,
    objects: Sequence[str] = (),
    predicates: Sequence[str] = (),
) -> None:
    """Write the `graphs` of a folder of `photos` into `out`, with more words to offer."""
    graphs, photos, out = Path(graphs), Path(photos).resolve(), Path(out)
    records = list(jsonl.read_records(graphs))
    scenes = to_scenes(records, graphs, names=objects, predicates=predicates)
    part = with_photos(graphs, 0, scenes, photos, ".")
    check_sizes(graphs, scenes, part.photo_sizes)
    tasks = []
    for record, path, size in zip(records, part.photos, part.photo_sizes.tolist(), strict=True):
        if not path:
            raise InputError(f"{graphs}, image {record.image}: not in {photos}; name its folder")
        url = "/data/local-files/?d=" + quote(files.utf8(f"{photos.name}/{path}"))
        draft = {"model_version": "ovsgt", "result": list(_results(record, *size))}
        tasks.append({"data": {"image": url, "name": record.image}, "predictions": [draft]})
    _write_new(
        {
            out / TASKS: json.dumps(tasks).encode(),
            out / CONFIG: _config(scenes.names, scenes.predicates).encode(),
        }
    )


def _write_new(contents: dict[Path, bytes]) -> None:
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path}: is there already; move it, or choose another --out")
    for path, content in contents.items():
        files.write_bytes(path, content)


def _image(data: _Data) -> str:
    """Of a task that isn't ours, the photo's file name. An upload's begins with a random tag."""
    url = urlsplit(data.image)
    name = PurePosixPath(parse_qs(url.query).get("d", [unquote(url.path)])[0]).name
    return data.name or (re.sub(r"^[0-9a-f]{8}-", "", name) if "/upload/" in url.path else name)


def _box(value: _Value, width: int, height: int) -> tuple[float, float, float, float]:
    """The upright box around one that may be turned."""
    origin = complex((value.x or 0) * width, value.y * height) / 100
    across, down = value.width * width / 100, 1j * value.height * height / 100
    turn = cmath.rect(1, math.radians(value.rotation))
    corners = [origin + turn * offset for offset in (0, across, down, across + down)]
    xs, ys = [round(c.real, 2) for c in corners], [round(c.imag, 2) for c in corners]
    return min(xs), min(ys), max(xs), max(ys)


def _record(image: str, results: list[_Result], where: str) -> Record:
    record, indices = Record(image=image, objects=[]), {}
    for result in results:
        if result.type == "rectanglelabels" and result.value:
            size = record.width, record.height = result.original_width, result.original_height
            if len(labels := result.value.rectanglelabels or []) != 1 or not all(size):
                raise InputError(f"{where}: a box lacks its one label or its photo's size; mend it")
            indices[result.id] = len(record.objects)
            record.objects.append(Object(label=labels[0], box=_box(result.value, *size)))
        elif result.value and result.value.x is not None and result.id not in indices:
            raise InputError(f"{where}: a shape of the kind {result.type}; use RectangleLabels")
    for result in (result for result in results if result.type == "relation"):
        if not result.labels or not {result.from_id, result.to_id} <= indices.keys():
            raise InputError(f"{where}: a relation lacks a predicate or a box; mend or delete it")
        ends = indices[result.from_id], indices[result.to_id]
        arrows = {"left": [ends[::-1]], "bi": [ends, ends[::-1]]}.get(result.direction, [ends])
        record.relations += [Relation(s, label, o) for s, o in arrows for label in result.labels]
    return record


def from_label_studio(export: str | Path, out: str | Path) -> tuple[int, int]:
    """Write each task's latest annotation as a record. Returns the counts of records and tasks."""
    export, out = Path(export), Path(out)
    try:
        tasks = read_json(export, list[_Task])
    except InputError as error:
        raise InputError(f"{error}, or export it as JSON, not JSON-MIN") from None
    records = []
    for task in tasks:
        if done := [a for a in task.annotations if not a.was_cancelled]:
            image, latest = _image(task.data), max(done, key=lambda a: a.updated_at)
            records.append(_record(image, latest.result, f"{export}, image {image}"))
    if not records:
        raise InputError(f"{export}: no task is annotated; submit some, and export again")
    to_scenes(records, export)
    _write_new({out: jsonl.encode(records)})
    return len(records), len(tasks)
