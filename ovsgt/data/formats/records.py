"""One image's scene graph as a checked record: the way in for every text format."""

import posixpath
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from ovsgt.core import ragged, words
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import Scenes
from ovsgt.data.formats import placement
from ovsgt.runtime.files import open_text

MAX_OBJECTS = 1000
Pixel = Annotated[float, msgspec.Meta(gt=-1e7, lt=1e7)]
Side = Annotated[int, msgspec.Meta(ge=0, lt=10**7)]
Index = Annotated[int, msgspec.Meta(gt=-(2**31), lt=2**31)]
Score = Annotated[float, msgspec.Meta(gt=-1e300, lt=1e300)]


class Object(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    label: str | None = None
    box: tuple[Pixel, Pixel, Pixel, Pixel]
    score: Score | None = None
    track: int | str | None = None  # What names one object across the frames of a video.


class Relation(msgspec.Struct, omit_defaults=True, gc=False):
    subject: Index
    predicate: str
    object: Index
    score: Score | None = None


class Record(msgspec.Struct, kw_only=True, gc=False):
    image: str
    width: Side | None = None
    height: Side | None = None
    objects: list[Object]
    relations: list[Relation] = []


def decode[T](text: str, shape: type[T], where: object) -> T:
    """Parse JSON of a given shape. Unknown keys are passed over, and 3.0 serves for 3."""
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {error}; correct that field") from None
    except (msgspec.DecodeError, RecursionError) as error:
        hints = {"NaN": "replace NaN with a number", "\\udc": "give the photo a UTF-8 name"}
        hint = next((fix for sign, fix in hints.items() if sign in text), "correct the JSON")
        raise InputError(f"{where}: {error}; {hint}") from None


def read_json(path: Path, shape: Any) -> Any:
    with open_text(path) as file:
        return decode(file.read(), shape, path)


def _numbered(spellings: list[str], known: Sequence[str], source: object) -> tuple[Any, list[str]]:
    """Number words by their normal form. A blank word is -1."""
    distinct = list(dict.fromkeys(spellings))
    vocabulary = words.vocabulary([*known, *distinct], source)
    indices = words.lookup(map(words.normalise, distinct), vocabulary)
    return indices[words.lookup(spellings, distinct)], vocabulary


def to_scenes(
    records: Sequence[Record],
    source: object,
    *,
    names: Sequence[str] = (),
    predicates: Sequence[str] = (),
    named: bool = True,
) -> Scenes:
    """Flatten and check records. `names` and `predicates` are words to list even if unused."""
    objects = [item for record in records for item in record.objects]
    relations = [item for record in records for item in record.relations]
    labels, names = _numbered([item.label or "" for item in objects], names, source)
    numbers, predicates = _numbered([item.predicate for item in relations], predicates, source)
    ends = [item.subject for item in relations], [item.object for item in relations]
    scenes = Scenes(
        images=[record.image.strip() for record in records],
        sizes=np.array([(r.width or 0, r.height or 0) for r in records], np.int32).reshape(-1, 2),
        box_offsets=ragged.to_offsets([len(record.objects) for record in records]),
        boxes=np.array([item.box for item in objects], dtype=np.float32).reshape(-1, 4),
        labels=labels,
        relation_offsets=ragged.to_offsets([len(record.relations) for record in records]),
        relations=np.stack([ends[0], numbers, ends[1]], axis=1).astype(np.int32),
        names=names,
        predicates=predicates,
    )
    _check(scenes, source, named)
    return scenes


def refuse(scenes: Scenes, source: object, kind: str, faulty: Any, problem: str) -> None:
    """Raise for the first "object" or "relation" where `faulty` holds."""
    if faulty.any():
        offsets = scenes.box_offsets if kind == "object" else scenes.relation_offsets
        row = faulty.argmax()
        image = np.searchsorted(offsets, row, side="right") - 1
        where = f"{source}, image {scenes.images[image]}, {kind} {row - offsets[image]}"
        raise InputError(f"{where}: {problem}")


def plain_name(image: str) -> str:
    """One spelling for an image's path."""
    return posixpath.normpath(unicodedata.normalize("NFC", image).replace("\\", "/"))


def _check(scenes: Scenes, source: object, named: bool) -> None:
    for image, count in Counter(map(plain_name, scenes.images)).most_common(1):
        if count > 1:
            raise InputError(f"{source}, image {image}: listed {count} times; merge its records")
    limit = np.repeat(np.diff(scenes.box_offsets), np.diff(scenes.relation_offsets))
    ends = scenes.relations[:, ::2]
    faults = [
        (
            "object",
            ragged.positions(scenes.box_offsets) >= MAX_OBJECTS,
            f"too many objects; keep at most {MAX_OBJECTS:,} an image",
        ),
        ("object", ~np.isfinite(scenes.boxes).all(axis=1), "the box is not finite; give numbers"),
        ("object", named & (scenes.labels < 0), "no label; give it one"),
        ("relation", scenes.relations[:, 1] < 0, "the predicate is blank; give it one"),
        (
            "relation",
            ((ends < 0) | (ends >= limit[:, None])).any(axis=1),
            'points at no object; subject and object are indices into "objects", counted from 0',
        ),
    ]
    for fault in faults:
        refuse(scenes, source, *fault)


def check_box_convention(scenes: Scenes, source: object) -> None:
    """Refuse boxes that are in another order or scale, or are fractions of the photo."""
    boxes = scenes.boxes
    image = ragged.owners(scenes.box_offsets)
    reach = np.zeros(len(scenes), dtype=np.float32)
    np.maximum.at(reach, image, boxes.max(axis=1, initial=0))
    tiny_photo = ((scenes.sizes > 0) & (scenes.sizes <= 2)).all(axis=1)
    refuse(
        scenes,
        source,
        "object",
        ((reach < 1.5) & ~tiny_photo)[image] & (boxes % 1 != 0).any(axis=1),
        "the boxes look like fractions of the photo; give them in pixels",
    )
    outside = placement.misplaced_in_file(scenes) | placement.misplaced_in_image(scenes)
    for faulty, problem, causes in (
        (placement.inverted(boxes), "ends before it starts", []),
        (outside, "lies far outside its photo", ["drawn on a copy of another size"]),
    ):
        if faulty.any():
            orders = placement.other_readings(scenes.take(image[[faulty.argmax()]]))
            causes += [f"[{order}]" for order in orders]
            guess = f", as if {' or '.join(causes)}" if causes else ""
            fix = "give [x1, y1, x2, y2] in the photo's pixels"
            refuse(scenes, source, "object", faulty, f"the box {problem}{guess}; {fix}")


def to_records(scenes: Scenes, scores: Iterable[float] | None = None) -> Iterator[Record]:
    """The inverse of `to_scenes`, with a score for each relation if given."""
    objects = [
        Object(label=scenes.names[label], box=tuple(box))
        for label, box in zip(scenes.labels.tolist(), scenes.boxes.tolist(), strict=True)
    ]
    relations = [Relation(s, scenes.predicates[p], o) for s, p, o in scenes.relations.tolist()]
    if scores is not None:
        for relation, score in zip(relations, scores, strict=True):
            relation.score = float(score)
    for i, (width, height) in enumerate(scenes.sizes.tolist()):
        yield Record(
            image=scenes.images[i],
            width=width,
            height=height,
            objects=objects[scenes.box_offsets[i] : scenes.box_offsets[i + 1]],
            relations=relations[scenes.relation_offsets[i] : scenes.relation_offsets[i + 1]],
        )
