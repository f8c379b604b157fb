"""Describe a data set's annotated and detected boxes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ovsgt.core import ragged, words
from ovsgt.core.boxes import scale
from ovsgt.core.scenes import Annotations
from ovsgt.detection.passes import Passes
from ovsgt.detection.run import new_photos
from ovsgt.detection.source import BoxSource
from ovsgt.detection.store import Detections
from ovsgt.encoders.region import RegionEncoder
from ovsgt.encoders.store import TABLE, Features
from ovsgt.runtime import files


def _annotated(data: Annotations, image: int) -> np.ndarray:
    """An image's annotated boxes, as fractions of its photo."""
    return data.boxes[slice(*data.box_offsets[image : image + 2])] / scale(data.sizes[image])


def share_passes(
    source: BoxSource, encoders: Sequence[RegionEncoder], data: Annotations, passes: Passes
) -> None:
    """Fill the cache for the source and the encoders that share its backbone, in one pass a photo.

    Left to themselves, `detect` and `encode` would give the same bytes from a pass each.
    """
    images = words.lookup(passes.photos.paths, data.photos)
    if sharing := [encoder for encoder in encoders if encoder.backbone is source.backbone]:
        for index, photo in new_photos(source, passes):
            for corners in _annotated(data, images[index]), source(photo).corners:
                for encoder in sharing:
                    encoder(photo, corners)


def encode(
    encoders: Sequence[RegionEncoder],
    data: Annotations,
    detections: Detections,
    passes: Passes,
    out: Path,
) -> None:
    """All processes fill the cache, and one writes `out` from it."""
    photos, found = words.lookup(data.photos, passes.photos.paths), detections.take(data.photos)
    images = np.flatnonzero(data.has_photo).tolist()
    annotated = {photos[image]: _annotated(data, image) for image in images}
    detected = {photos[i]: found.corners[slice(*found.offsets[i : i + 2])] for i in images}
    for encoder in encoders:
        todo = [
            index
            for index, digest in enumerate(passes.photos.digests)
            if any(encoder.key(digest, g[index]) not in passes.cache for g in (annotated, detected))
        ]
        for index, photo in passes.through(encoder.backbone, todo, f"Encoding with {encoder.kind}"):
            encoder(photo, annotated[index])
            encoder(photo, detected[index])
    if not passes.dist.is_main:
        return

    counts = data.has_photo * np.diff(data.box_offsets), np.diff(found.offsets)
    offsets, digest = ragged.to_offsets(np.concatenate(counts)), hashlib.sha256()
    width = sum(block.bytes for encoder in encoders for block in encoder.storage)
    with files.new_hdf5(out, offsets[-1] * width) as file:
        table = file.create_dataset(TABLE, (offsets[-1], width), np.uint8)
        for image in passes.dist.progress(images, "Writing features", unit="photo"):
            photo = passes[photos[image]]
            for group, boxes in (image, annotated), (len(data) + image, detected):
                rows = np.hstack([encoder(photo, boxes[photos[image]]) for encoder in encoders])
                table[offsets[group] : offsets[group + 1]] = rows
                digest.update(rows.tobytes())
        provenance = [encoder.provenance for encoder in encoders]
        header = Features(offsets=offsets, encoders=provenance, digest=digest.hexdigest()[:16])
        files.put(file, **vars(header))
