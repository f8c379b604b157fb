"""Visual Genome (Krishna et al., 2017) as it is published: free wording, and no splits."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from ovsgt.core import words
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TRAIN
from ovsgt.data.formats.part import Part, with_photos
from ovsgt.data.formats.records import (
    Object,
    Pixel,
    Record,
    Relation,
    decode,
    read_json,
    to_scenes,
)
from ovsgt.data.formats.repeats import merge_boxes, without_repeats
from ovsgt.data.formats.sizes import mend_sizes
from ovsgt.data.formats.vg150 import CORRUPT_IDS, Listed, photo_folders
from ovsgt.runtime.files import open_text
from ovsgt.runtime.progress import progress

LAYOUT = "scene_graphs.json"
IMAGES, NAMES, PREDICATES = "image_data.json", "object_alias.txt", "relationship_alias.txt"
MIN_USES = 10  # Rarer wordings are mostly typos and whole sentences.
ARTICLES = {"a", "an", "the"}
# The published aliases make these singular, which is another thing or no word at all.
PLURALS = {"glasses", "sunglasses", "eyeglasses", "shorts", "pants", "jeans", "trousers", "pajamas"}
PLURALS |= {"pliers", "stairs", "blinds", "woods", "headphones", "skis", "bleachers"}


class _Object(msgspec.Struct, gc=False):
    object_id: int
    x: Pixel
    y: Pixel
    w: Pixel
    h: Pixel
    names: list[str]


class _Relationship(msgspec.Struct, gc=False):
    subject_id: int
    predicate: str
    object_id: int


class _Graph(msgspec.Struct, gc=False):
    image_id: int
    objects: list[_Object]
    relationships: list[_Relationship]


def _plain(phrase: str) -> str:
    """Without articles, and with no punctuation but an apostrophe inside a word."""
    found = re.findall(r"\w+(?:'\w+)*", words.normalise(phrase.replace("\u2019", "'")))
    return " ".join(word for word in found if word not in ARTICLES)


def _wording(path: Path) -> Callable[[str], str]:
    """From a phrase to its plain form's alias. A line maps its later entries to its first."""
    with open_text(path) as file:
        lines = [[word for word in map(_plain, re.split("[,;\t]", line)) if word] for line in file]
    aliases = {later: line[0] for line in reversed(lines) for later in line if later != line[0]}
    aliases = {word: alias for word, alias in aliases.items() if word not in PLURALS}

    @cache
    def wording(phrase: str) -> str:
        met = [_plain(phrase)]
        while (alias := aliases.get(met[-1], met[-1])) not in met:  # An alias may have its own.
            met.append(alias)
        return min(met[met.index(alias) :])

    return wording


class _Reader:
    """It turns graphs into records, and counts what it changes."""

    def __init__(self, root: Path) -> None:
        self.name, self.predicate = _wording(root / NAMES), _wording(root / PREDICATES)
        self.listed = {image.image_id: image for image in read_json(root / IMAGES, list[Listed])}
        self.changes: Counter[str] = Counter()

    def record(self, graph: _Graph) -> Record:
        objects: list[Object] = []
        indices: dict[int, int] = {}
        for item in graph.objects:
            if given := next(filter(self.name, item.names), None):
                indices.setdefault(item.object_id, len(objects))
                box = item.x, item.y, item.x + item.w, item.y + item.h
                objects.append(Object(label=self.name(given), box=box))
                self.changes["names reworded"] += self.name(given) != given.lower()
        relations = []
        for link in graph.relationships:
            predicate = self.predicate(link.predicate)
            if predicate and link.subject_id in indices and link.object_id in indices:
                ends = indices[link.subject_id], indices[link.object_id]
                relations.append(Relation(ends[0], predicate, ends[1]))
                self.changes["predicates reworded"] += predicate != link.predicate.lower()
        self.changes["boxes left out for want of a name"] += len(graph.objects) - len(objects)
        lacking = len(graph.relationships) - len(relations)
        self.changes["relations left out for want of a predicate or a box"] += lacking
        size = self.listed.get(graph.image_id, Listed(graph.image_id, 0, 0))
        return Record(
            image=f"{graph.image_id}.jpg",
            width=size.width,
            height=size.height,
            objects=objects,
            relations=relations,
        )

    def records(self, path: Path) -> list[Record]:
        texts = progress(read_json(path, list[msgspec.Raw]), "Reading graphs", unit="image")
        graphs = (
            decode(bytes(text).decode(), _Graph, f"{path}, entry {n}")
            for n, text in enumerate(texts)
        )
        return [self.record(graph) for graph in graphs if graph.image_id not in CORRUPT_IDS]


def read(root: Path) -> list[Part]:
    if not (path := root / LAYOUT).is_file():
        return []
    for name in IMAGES, NAMES, PREDICATES:
        if not (root / name).is_file():
            raise InputError(f"{root}: no {name} beside {LAYOUT}; `ovsgt download vg` adds it")
    reader = _Reader(root)
    scenes = to_scenes(reader.records(path), path)
    part = mend_sizes(with_photos(path, TRAIN, scenes, root, *photo_folders(root)), root)
    tidy = without_repeats(merge_boxes(part.scenes))
    changes = dict(reader.changes) | {
        "boxes merged into another of the same thing": len(scenes.boxes) - len(tidy.boxes),
        "relations left out as repeats or loops": len(scenes.relations) - len(tidy.relations),
    }
    notes = [f"{count:,} {what}" for what, count in changes.items() if count]
    return [replace(part, scenes=tidy, notes=[*part.notes, *notes], min_uses=MIN_USES)]
