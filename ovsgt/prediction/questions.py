"""Questions of the form "is each worker wearing a helmet?"."""

from dataclasses import dataclass, replace

import numpy as np

from ovsgt.data.formats.records import Object
from ovsgt.decoding.decoder import Decoder
from ovsgt.decoding.names import Names
from ovsgt.decoding.objects import detected_objects
from ovsgt.graphs.batch import Nodes

CANDIDATES = 24  # The likeliest boxes of the two names, however unsure, take part.
RIVALRY = 4


@dataclass(frozen=True)
class Subject:
    object: Object  # The subject itself: its name, its box and the chance that it is there.
    score: float  # The chance that it has the relation, if it is.
    partner: Object | None  # What it most likely has it with.


@dataclass(frozen=True)
class Answer:
    chance: float  # That the photo shows the relation at all.
    subjects: list[Subject]  # Those that `predict` would show, the likeliest to have it first.


def answer(decoder: Decoder, names: Names, nodes: Nodes, subject: str, object: str) -> Answer:
    """From a photo's detected `nodes`, with one predicate and two names on offer."""
    shown = decoder.params
    params = replace(
        shown, min_object_score=0, max_objects=CANDIDATES, names_per_box=2, same_box_iou=1
    )
    found = detected_objects(nodes, np.full(len(nodes.boxes), -1), names, params)
    objects, scores = found.records(names.words), found.scores.cpu().numpy()
    is_subject, is_object = (
        np.array([item.label == name for item in objects], bool) for name in (subject, object)
    )
    chances = decoder.table(found, names)[..., 0] * scores * is_object * is_subject[:, None]
    if decoder.exclusive[0]:  # A helmet counts for little on anyone but its likeliest wearer.
        claims = chances * scores[:, None]
        chances *= (claims / claims.max(axis=0, initial=1e-12)) ** RIVALRY
    best = chances.max(axis=1, initial=0)
    listed = np.flatnonzero(is_subject & (scores >= shown.min_object_score))
    subjects = [
        Subject(objects[n], float(best[n]), objects[chances[n].argmax()] if best[n] else None)
        for n in listed[np.argsort(-best[listed], kind="stable")]
    ]
    return Answer(float((best * scores).max(initial=0)), subjects)
