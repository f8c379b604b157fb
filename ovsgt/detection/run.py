"""Run a box source over a data set's photos."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ovsgt.core import ragged
from ovsgt.detection.passes import Passes, PhotoPass
from ovsgt.detection.source import NONE, BoxSource
from ovsgt.detection.store import Detections
from ovsgt.runtime import files


def new_photos(source: BoxSource, passes: Passes) -> Iterator[tuple[int, PhotoPass]]:
    """The photos whose boxes the cache lacks, through the source's backbone."""
    for part in source.parts[:-1]:
        for _, photo in new_photos(part, passes):
            part(photo)
    digests = passes.photos.digests
    todo = [n for n, digest in enumerate(digests) if source.key(digest) not in passes.cache]
    label = f"Detecting with {Path(source.backbone.params.model).name}"
    return passes.through(source.backbone, todo, label)


def detect(source: BoxSource, passes: Passes, out: Path) -> None:
    """All processes fill the cache, and one writes `out` from it."""
    for _, photo in new_photos(source, passes):
        source(photo)
    if passes.dist.is_main:
        found = [source(passes[index]) for index in range(len(passes.photos.paths))]
        corners, scores, classes = map(np.concatenate, zip(NONE, *found, strict=True))
        detections = Detections(
            paths=passes.photos.paths,
            offsets=ragged.to_offsets([len(boxes.scores) for boxes in found]),
            corners=corners,
            scores=scores,
            classes=classes,
            source=source.provenance,
        )
        files.save(out, detections)
