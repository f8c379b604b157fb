"""Score anyone's predictions, from JSONL files."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from ovsgt.core import ragged
from ovsgt.core.errors import InputError, some
from ovsgt.core.scenes import Scenes, share_vocabulary
from ovsgt.data.formats.jsonl import read_records, read_scenes
from ovsgt.data.formats.part import check_sizes
from ovsgt.data.formats.records import Record, check_box_convention, refuse, to_scenes
from ovsgt.evaluation.metrics import CHUNK_IMAGES, MISSED, VARIANTS, first_hits, recalls


def score(
    truth_file: Path,
    predictions_file: Path,
    train_file: Path | None = None,
    predicates: Sequence[str] | None = None,
    held_out: Sequence[str] = (),
) -> dict[str, float]:
    """Every metric. mR averages over `predicates`, by default those of truth and train."""
    truth, *train = share_vocabulary([read_scenes(f) for f in (truth_file, train_file) if f])
    if not len(truth.relations):
        raise InputError(f"{truth_file}: no relations, so there is nothing to recall; add some")
    if predicates is not None:
        truth, *train = (
            part.with_vocabulary(part.names, [*predicates]) for part in (truth, *train)
        )
        unlisted = "its predicate is not among --predicates; add it there"
        refuse(truth, truth_file, "relation", truth.relations[:, 1] < 0, unlisted)
        train = [part.keep_relations(part.relations[:, 1] >= 0) for part in train]
    if unknown := [word for word in held_out if word not in truth.predicates]:
        raise InputError(f"--holdout: {some(unknown)} not in the vocabulary; see --predicates")

    hits = np.full((len(truth.relations), len(VARIANTS)), MISSED)
    indices = {image: index for index, image in enumerate(truth.images)}
    scored: set[str] = set()
    records = read_records(predictions_file)
    while chunk := list(islice(records, CHUNK_IMAGES)):
        ranked = _rank(chunk, predictions_file)
        for image in ranked.images:
            if image in scored or image not in indices:
                cause = "listed twice" if image in scored else f"not in {truth_file}"
                raise InputError(f"{predictions_file}, image {image}: {cause}; remove the record")
            scored.add(image)
        images = np.array([indices[image] for image in ranked.images])
        part = truth.take(images)
        check_sizes(predictions_file, ranked, part.sizes)
        rows, _ = ragged.take(truth.relation_offsets, images)
        hits[rows] = first_hits(*share_vocabulary([part, ranked]))
    return recalls(truth, hits, train[0] if train else None, held_out)


def _rank(records: list[Record], source: Path) -> Scenes:
    """Order each image's relations by score. Equal scores keep the order of the file."""
    scenes = to_scenes(records, source)
    check_box_convention(scenes, source)
    scores = np.array([item.score for record in records for item in record.relations], dtype=float)
    refuse(scenes, source, "relation", np.isnan(scores), 'no "score"; give each prediction one')
    order = np.lexsort((-scores, ragged.owners(scenes.relation_offsets)))
    return replace(scenes, relations=scenes.relations[order])
