"""Searching the graphs of a finished run by meaning."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ovsgt.core import grammar, ragged, words
from ovsgt.core.errors import InputError
from ovsgt.data.formats import jsonl
from ovsgt.data.formats.records import Record
from ovsgt.prediction import meanings, pictures
from ovsgt.prediction.ledger import PAGE, shown
from ovsgt.prediction.output import GRAPHS
from ovsgt.runtime import files
from ovsgt.viz.page import render_page
from ovsgt.viz.scene_graph import SceneGraph

SHARPNESS = 4  # A cosine to this power is a match: 0.7 for a synonym, 0.1 for a mere neighbour.
LEAST_MATCH = 0.25  # Words that match less are other things.
ANY_RELATION = 0.25  # What a relation counts for whose predicate does not match,
UNRELATED = 0.1  # and two objects without one.


class Hit(NamedTuple):
    score: float
    graph: SceneGraph


def _matches(kind: meanings.Kind, asked: str, found: Sequence[str]) -> np.ndarray:
    """How well each of the `found` words stands for the `asked` one. All do for a blank."""
    if not (asked and found):
        return np.ones(len(found))
    distinct = list(dict.fromkeys(found))
    plain = [asked, *map(words.normalise, distinct)]
    vectors = meanings.vectors(kind, plain)
    matches = (vectors[1:] @ vectors[0]).clip(0, 1) ** SHARPNESS
    if kind == "predicates":
        forms = np.array([(grammar.is_negated(p), grammar.is_passive(p)) for p in plain])
        matches *= (forms[1:] == forms[0]).all(axis=1)
    return (matches * (matches >= LEAST_MATCH))[words.lookup(found, distinct)]


class Index:
    """The objects and relations of many records, end to end."""

    def __init__(self, records: Sequence[Record]) -> None:
        objects = [item for record in records for item in record.objects]
        relations = [relation for record in records for relation in record.relations]
        self.labels = [item.label or "object" for item in objects]
        self.predicates = [relation.predicate for relation in relations]
        self.certainties, self.scores = (
            np.array([1 if x.score is None else x.score for x in part])
            for part in (objects, relations)
        )
        self.size, offsets = len(records), ragged.to_offsets([len(r.objects) for r in records])
        self.object_photos = ragged.owners(offsets)
        self.photos = ragged.owners(ragged.to_offsets([len(r.relations) for r in records]))
        ends = np.array([(r.subject, r.object) for r in relations], int).reshape(-1, 2).T
        if ((ends < 0) | (ends >= np.diff(offsets)[self.photos])).any():
            raise InputError(f"{GRAPHS}: a relation points at no object; correct its indices")
        self.subjects, self.objects = ends + offsets[self.photos]

    def _best(self, photos: np.ndarray, values: np.ndarray) -> np.ndarray:
        np.maximum.at(best := np.zeros(self.size), photos, values)
        return best

    def rank(self, subject: str, predicate: str, object: str) -> np.ndarray:
        """Each photo's score: its best such relation, and a little for having both objects."""
        ends = [_matches("names", name, self.labels) for name in (subject, object)]
        related = ends[0][self.subjects] * ends[1][self.objects] * self.scores
        verbs = _matches("predicates", predicate, self.predicates)
        if not (subject or object):
            return self._best(self.photos, related * verbs)
        present = [
            self._best(self.object_photos, matches * self.certainties)
            for name, matches in zip((subject, object), ends, strict=True)
            if name
        ]
        if len(present) == 1 and not predicate:
            return present[0]
        related *= ANY_RELATION + (1 - ANY_RELATION) * verbs
        return self._best(self.photos, related) + UNRELATED * np.prod(present, axis=0)


def search(out: str | os.PathLike[str], query: str, *, top: int | None = 20) -> list[Hit]:
    """The photos of a finished run that best fit "subject, predicate, object", the best first.

    Any part may be blank, and one word alone is an object's name.
    """
    parts = [words.normalise(part) for part in query.split(",")]
    if len(parts) not in (1, 3) or not any(parts):
        raise InputError(
            f'query {query!r}: write "dog, on, sofa", with any part left blank, or a name alone'
        )
    if not (path := Path(out, GRAPHS)).is_file():
        raise InputError(f"{out}: no {GRAPHS} there; name the --out folder of `ovsgt predict`")
    records = list(jsonl.read_records(path))
    scores = Index(records).rank(*[*parts, "", ""][:3])
    best = np.argsort(-scores, kind="stable")[:top]
    return [Hit(float(scores[n]), SceneGraph.from_record(records[n])) for n in best if scores[n]]


def write_hits(hits: Sequence[Hit], source: Path, folder: Path) -> None:
    """A new folder with the hits' graphs, and their page with its pictures from `source`."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: not empty; name a new folder")
    known = {record.image: stem for stem, record in shown(source).items()}
    records = [hit.graph.to_record() for hit in hits]
    stems = [Path(known.get(record.image, "missing")).name for record in records]
    files.make_private(folder)
    files.write_bytes(folder / GRAPHS, jsonl.encode(records))
    files.write_bytes(folder / PAGE, render_page(records, stems))
    for stem in stems:
        for old, new in zip(*(pictures.paths(f, stem) for f in (source, folder)), strict=True):
            if old.exists():
                new.parent.mkdir(exist_ok=True)
                shutil.copyfile(old, new)
