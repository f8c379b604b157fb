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
from ovsgt.data.formats.records import Object, Record, Relation
from ovsgt.prediction import glimpses, meanings, pictures
from ovsgt.prediction.glimpses import Glimpses
from ovsgt.prediction.ledger import PAGE, shown
from ovsgt.prediction.output import GRAPHS
from ovsgt.runtime import files
from ovsgt.viz.page import render_page
from ovsgt.viz.scene_graph import SceneGraph

HALF_MATCH, SOFTNESS = 0.8, 0.04  # The cosine at which two words half match, and its scale.
LEAST_MATCH = 0.1  # Words that match less are other things.
LEAST_SEEN = 0.01  # A name that is less likely is not in the photo.
ANY_RELATION = 0.25  # What a relation counts for whose predicate does not match,
UNRELATED = 0.25  # and the two things without one.


class Hit(NamedTuple):
    score: float
    graph: SceneGraph


def _matches(kind: meanings.Kind, asked: str, distinct: Sequence[str]) -> np.ndarray:
    """How well each of some words stands for the `asked` one. All do for a blank."""
    if not (asked and distinct):
        return np.ones(len(distinct))
    plain = [asked, *map(words.normalise, distinct)]
    vectors = meanings.vectors(kind, plain)
    matches = (1 + np.tanh((vectors[1:] @ vectors[0] - HALF_MATCH) / SOFTNESS / 2)) / 2
    matches[[word == asked for word in plain[1:]]] = 1
    if kind == "predicates":
        forms = np.array([(grammar.is_negated(p), grammar.is_passive(p)) for p in plain])
        for n in np.flatnonzero(vectors[1:] @ vectors[0] > 0.5):  # Stemming all would be slow.
            matches[n] = 1 if grammar.stem(plain[n + 1]) == grammar.stem(asked) else matches[n]
        matches *= (forms[1:] == forms[0]).all(axis=1)
    return matches * (matches >= LEAST_MATCH)


def _numbered(found: list[str]) -> tuple[list[str], np.ndarray]:
    distinct = list(dict.fromkeys(found))
    return distinct, words.lookup(found, distinct)


def _score(item: Object | Relation) -> float:
    return 1 if item.score is None else item.score


class Index:
    """The names and relations of many records, end to end."""

    def __init__(self, records: Sequence[Record], glimpsed: Glimpses) -> None:
        """A record whose image has `glimpsed` names goes by those, and else by its objects."""
        images, covered = [r.image for r in records], set(glimpsed.images)
        shown = {
            r.image: {x.label or "object": _score(x) for x in sorted(r.objects, key=_score)}
            for r in records
            if r.image not in covered
        }
        related = [(r.objects, relation) for r in records for relation in r.relations]
        if not all(
            0 <= end < len(objects) for objects, r in related for end in (r.subject, r.object)
        ):
            raise InputError(f"{GRAPHS}: a relation points at no object; correct its indices")
        ends = [
            objects[end].label or "object"
            for objects, r in related
            for end in (r.subject, r.object)
        ]
        parts = glimpsed, Glimpses.of(shown)
        self.names, labels = _numbered([*ends, *parts[0].names, *parts[1].names])
        self.ends = labels[: len(ends)].reshape(-1, 2).T
        self.seen = np.concatenate([words.lookup(p.names, self.names)[p.labels] for p in parts])
        photos = [words.lookup(p.images, images)[ragged.owners(p.offsets)] for p in parts]
        self.seen_in = np.concatenate(photos)  # -1 for one that the graphs no longer list.
        self.certainties = np.concatenate([p.chances for p in parts]) * (self.seen_in >= 0)
        self.predicates, self.verbs = _numbered([r.predicate for _, r in related])
        self.scores, self.size = np.array([_score(r) for _, r in related]), len(records)
        self.related_in = ragged.owners(ragged.to_offsets([len(r.relations) for r in records]))

    def _best(self, photos: np.ndarray, values: np.ndarray) -> np.ndarray:
        np.maximum.at(best := np.zeros(self.size), photos, values)
        return best

    def rank(self, subject: str, predicate: str, object: str) -> np.ndarray:
        """Each photo's score: how sure both things are, times its best such relation or a floor."""
        matches = [_matches("names", name, self.names) for name in (subject, object)]
        related = matches[0][self.ends[0]] * matches[1][self.ends[1]] * self.scores
        verbs = _matches("predicates", predicate, self.predicates)[self.verbs]
        if not (subject or object):
            return self._best(self.related_in, related * verbs)
        present = np.array([
            self._best(self.seen_in, match[self.seen] * self.certainties)
            for name, match in zip((subject, object), matches, strict=True)
            if name
        ])  # fmt: skip
        both = (present * (present >= LEAST_SEEN)).prod(axis=0)
        if len(present) == 1 and not predicate:
            return both
        best = self._best(self.related_in, related * (ANY_RELATION + (1 - ANY_RELATION) * verbs))
        return both * (UNRELATED + (1 - UNRELATED) * best)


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
    kept = Path(out, glimpses.FILE)
    glimpsed = files.load(kept, Glimpses) if kept.is_file() else Glimpses.of({})
    scores = Index(records, glimpsed).rank(*[*parts, "", ""][:3])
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
