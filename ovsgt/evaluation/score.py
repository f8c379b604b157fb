"""Score anyone's predictions, from JSONL files."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from ovsgt.core import ragged, words
from ovsgt.core.errors import InputError, some
from ovsgt.core.scenes import Scenes, concatenate, share_vocabulary
from ovsgt.data.formats.jsonl import read_graphs, read_scenes
from ovsgt.data.formats.part import check_sizes, with_sizes
from ovsgt.data.formats.records import Record, check_box_convention, refuse, to_scenes
from ovsgt.evaluation.metrics import CHUNK_IMAGES, MISSED, VARIANTS, first_hits, recalls


def score(
    truth_file: Path,
    predictions_file: Path,
    train_file: Path | None = None,
    predicates: Sequence[str] | None = None,
    held_out: Sequence[str] = (),
    *,
    allow_missing: bool = False,
) -> tuple[dict[str, float], dict[str, int]]:
    """Every metric, and the counts that they average over.

    mR averages over `predicates`, by default those of truth and train. With `allow_missing`, an
    image that the predictions lack scores 0.
    """
    truth, train = read_truth(truth_file, train_file, predicates, held_out)
    if unknown := [word for word in held_out if word not in truth.predicates]:
        raise InputError(f"--holdout: {some(unknown)} not in the vocabulary; see --predicates")

    hits, missing = match_file(truth, truth_file, predictions_file, allow_missing)
    counts = {
        "images": int(np.count_nonzero(np.diff(truth.relation_offsets))),
        "missing_images": missing,
        "relations": len(truth.relations),
        "predicates": len(truth.predicates),
    }
    if held_out:
        counts["held_out_predicates"] = len(held_out)
    return recalls(truth, hits, train, held_out), counts


def read_truth(
    truth_file: Path,
    train_file: Path | None,
    predicates: Sequence[str] | None,
    held_out: Sequence[str] = (),
) -> tuple[Scenes, Scenes | None]:
    """The true and the training graphs, in one vocabulary."""
    truth = read_scenes(truth_file)
    # Only the words of train are used, so its boxes may be as they like.
    train = [to_scenes(list(read_graphs(train_file)), train_file)] if train_file else []
    if not len(truth.relations):
        raise InputError(f"{truth_file}: no relations, so there is nothing to recall; add some")
    for part in train:
        _check_words(part, train_file, truth, truth_file, held_out)
    truth, *train = share_vocabulary([truth, *train])
    if predicates is not None:
        truth, *train = (
            part.with_vocabulary(part.names, [*predicates]) for part in (truth, *train)
        )
        unlisted = "its predicate is not among --predicates; add it there"
        refuse(truth, truth_file, "relation", truth.relations[:, 1] < 0, unlisted)
        train = [part.keep_relations(part.relations[:, 1] >= 0) for part in train]
    return truth, train[0] if train else None


def match_file(
    truth: Scenes, truth_file: Path, predictions_file: Path, allow_missing: bool = False
) -> tuple[np.ndarray, int]:
    """The `first_hits` of some predictions, and how many images they lack."""
    hits, predicted = _match(truth, truth_file, predictions_file)
    check_box_convention(predicted, predictions_file)
    _check_words(predicted, predictions_file, truth, truth_file)
    related = [truth.images[image] for image in np.flatnonzero(np.diff(truth.relation_offsets))]
    missing = sorted(set(related) - set(predicted.images))
    if missing and not allow_missing:
        raise InputError(
            f"{predictions_file}: no record for {len(missing):,} of {len(related):,} images "
            f"({some(missing)}); add them, or pass --allow-missing to score them 0"
        )
    return hits, len(missing)


def _check_words(
    scenes: Scenes, source: object, truth: Scenes, truth_file: Path, held_out: Sequence[str] = ()
) -> None:
    words.check_shared("names", scenes.names, truth.names, source, truth_file)
    predicates = [*scenes.predicates, *held_out]
    words.check_shared("predicates", predicates, truth.predicates, source, truth_file)


def _match(truth: Scenes, truth_file: Path, source: Path) -> tuple[np.ndarray, Scenes]:
    """The `first_hits` of a file read in chunks, and its images, boxes and words."""
    hits = np.full((len(truth.relations), len(VARIANTS)), MISSED)
    indices = {image: index for index, image in enumerate(truth.images)}
    scored: set[str] = set()
    read = []
    records = read_graphs(source)
    while chunk := list(islice(records, CHUNK_IMAGES)):
        ranked = _rank(chunk, source)
        for image in ranked.images:
            if image in scored or image not in indices:
                cause = "listed twice" if image in scored else f"not in {truth_file}"
                raise InputError(f"{source}, image {image}: {cause}; remove the record")
            scored.add(image)
        images = np.array([indices[image] for image in ranked.images])
        part = truth.take(images)
        check_sizes(source, ranked, part.sizes)
        ranked = with_sizes(ranked, part.sizes)
        rows, _ = ragged.take(truth.relation_offsets, images)
        with np.errstate(all="ignore"):  # Unsound boxes are refused once all are read.
            hits[rows] = first_hits(*share_vocabulary([part, ranked]))
        read.append(ranked.keep_relations(np.zeros(len(ranked.relations), dtype=bool)))
    return hits, concatenate(read)


def _rank(records: list[Record], source: Path) -> Scenes:
    """Order each image's relations by score. Equal scores keep the order of the file."""
    scenes = to_scenes(records, source)
    scores = np.array([item.score for record in records for item in record.relations], dtype=float)
    refuse(scenes, source, "relation", np.isnan(scores), 'no "score"; give each prediction one')
    order = np.lexsort((-scores, ragged.owners(scenes.relation_offsets)))
    return replace(scenes, relations=scenes.relations[order])
