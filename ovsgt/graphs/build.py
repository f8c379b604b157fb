"""The graphs of a whole data set: what `graphs.h5` holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from ovsgt.core import ragged
from ovsgt.core.scenes import Annotations, Scenes
from ovsgt.detection.store import Detections
from ovsgt.graphs.matching import match, name_similarity
from ovsgt.graphs.structure import GraphParams, Structure, build_structure, distinct
from ovsgt.runtime.progress import progress

CHUNK_IMAGES = 500
PARALLEL_FROM = 200_000  # Detected boxes; with fewer, starting processes costs more than it saves.


@dataclass(frozen=True, kw_only=True)
class Graphs(Structure):
    """Rows are all annotated boxes, then all kept detections."""

    kept: np.ndarray  # [D] whether each detection, in the order of the images, is a node
    matches: np.ndarray  # [N] the index in its image of the annotated box that a node stands for
    params: dict[str, Any]


def build_graphs(annotations: Annotations, detections: Detections, params: GraphParams) -> Graphs:
    detections = detections.take(annotations.photos)
    boxes = detections.boxes(annotations.sizes)
    # The last row, which -1 picks, is for a box without a class.
    similarity = name_similarity([*detections.source["classes"], ""], annotations.names)
    chunks = np.split(
        np.arange(len(annotations)), range(CHUNK_IMAGES, len(annotations), CHUNK_IMAGES)
    )

    def job(images: np.ndarray) -> Any:
        rows, offsets = ragged.take(detections.offsets, images)
        found = boxes[rows], offsets, detections.classes[rows]
        return delayed(_chunk)(annotations.take(images), *found, similarity, params)

    processes = -1 if len(boxes) >= PARALLEL_FROM else 1
    results = Parallel(processes, return_as="generator", max_nbytes=None)(map(job, chunks))
    bar = progress(results, "Building graphs", total=len(chunks))
    annotated, detected, kept, matches = zip(*bar, strict=True)
    return Graphs(
        neighbours=np.concatenate([part.neighbours for part in annotated + detected]),
        eigenvectors=np.concatenate([part.eigenvectors for part in annotated + detected]),
        kept=np.concatenate(kept),
        matches=np.concatenate(
            [ragged.positions(annotations.box_offsets), *matches], dtype=np.int16
        ),
        params=vars(params),
    )


def _chunk(
    truth: Scenes,
    boxes: np.ndarray,
    offsets: np.ndarray,
    classes: np.ndarray,
    similarity: np.ndarray,
    params: GraphParams,
) -> tuple[Structure, Structure, np.ndarray, np.ndarray]:
    kept = np.concatenate(
        [distinct(b, params.duplicate_iou) for b in np.split(boxes, offsets[1:-1])]
    )
    boxes, classes, offsets = boxes[kept], classes[kept], ragged.keep(offsets, kept)
    matches = np.empty(len(boxes), dtype=np.int16)
    for image in np.flatnonzero(np.diff(offsets)):
        found, true = (
            slice(*offsets[image : image + 2]),
            slice(*truth.box_offsets[image : image + 2]),
        )
        alike = similarity[:, truth.labels[true]][classes[found]]
        matches[found] = match(
            boxes[found], truth.boxes[true], alike, params.match_alpha, params.match_min_iou
        )
    return (
        build_structure(truth.boxes, truth.box_offsets, truth.sizes, params),
        build_structure(boxes, offsets, truth.sizes, params),
        kept,
        matches,
    )
