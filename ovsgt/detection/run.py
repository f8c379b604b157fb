"""Run the detector over a data set: resumable shards, assembled once."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save

from ovsgt.core import ragged
from ovsgt.core.scenes import Annotations
from ovsgt.data.photos import read_photo
from ovsgt.detection.detr import Detector, DetectorParams, Sighting
from ovsgt.detection.features import CHANNELS
from ovsgt.detection.store import Detections
from ovsgt.runtime import files
from ovsgt.runtime.distributed import Distributed

SHARD_PHOTOS = 64
GPU_BATCH = 32


def detect(
    annotations: Annotations,
    root: Path,
    params: DetectorParams,
    out: Path,
    *,
    dist: Distributed,
    scratch: Path,
) -> None:
    """Write `out`, going on from the shards that `scratch` already holds."""
    detector = Detector(params, dist.device)
    shapes = [detector.resize.size(*size) for size in annotations.sizes.tolist()]
    images = sorted(np.flatnonzero(annotations.has_photo).tolist(), key=shapes.__getitem__)
    shards = {
        scratch / f"{detector.revision}-{detector.precision}-{start}.safetensors": images[
            start : start + SHARD_PHOTOS
        ]
        for start in range(0, len(images), SHARD_PHOTOS)
    }
    mine = dist.share(list(shards))
    todo = [path for path in mine if not path.exists()]
    total, left = (sum(len(shards[path]) for path in paths) for paths in (mine, todo))

    def load(image: int) -> torch.Tensor:
        return detector.resize(read_photo(root / annotations.photos[image]))

    bar = dist.progress(None, "Detecting", total=total, initial=total - left, unit="photo")
    with bar, ThreadPoolExecutor(max(dist.workers, 1)) as pool:
        # A shard's photos are decoded while the shard before it is in the detector.
        loads = (pool.map(load, shards[path]) for path in todo)
        upcoming = next(loads, iter([]))
        for path in todo:
            pixels, upcoming = upcoming, next(loads, iter([]))
            sightings = []
            for sighting in _sight(detector, annotations, shards[path], pixels):
                sightings.append(vars(sighting))
                bar.update()
            arrays = {name: np.concatenate([s[name] for s in sightings]) for name in sightings[0]}
            files.write_bytes(path, save(arrays))
    dist.gather(None)
    if dist.is_main:
        _assemble(annotations, detector, params, shards, out)


def _sight(
    detector: Detector, annotations: Annotations, images: list[int], pixels: Iterator[torch.Tensor]
) -> Iterator[Sighting]:
    """Detect in batches of equal shape. On a CPU, one photo at a time is fastest."""
    size = 1 if detector.device.type == "cpu" else GPU_BATCH
    offsets = annotations.box_offsets
    numbered = enumerate(zip(images, pixels, strict=True))
    for _, group in groupby(numbered, key=lambda item: (item[0] // size, item[1][1].shape)):
        batch, tensors = zip(*(item for _, item in group), strict=True)
        given = [annotations.boxes[offsets[image] : offsets[image + 1]] for image in batch]
        yield from detector(torch.stack(tensors), annotations.sizes[list(batch)], given)


def _assemble(
    annotations: Annotations,
    detector: Detector,
    params: DetectorParams,
    shards: dict[Path, list[int]],
    out: Path,
) -> None:
    found = annotations.has_photo * detector.queries
    given = annotations.has_photo * np.diff(annotations.box_offsets)
    detections = Detections(
        offsets=ragged.to_offsets(found),
        boxes=np.empty((found.sum(), 4), dtype=np.float32),
        scores=np.empty(found.sum(), dtype=np.float32),
        classes=np.empty(found.sum(), dtype=np.int16),
        class_names=detector.classes,
        feature_offsets=ragged.to_offsets(np.concatenate([given, found])),
        provenance=vars(params) | {"revision": detector.revision, "precision": detector.precision},
    )
    offsets = detections.feature_offsets
    with files.new_hdf5(out, sum(path.stat().st_size for path in shards)) as file:
        shape = (offsets[-1], CHANNELS + len(detector.classes))
        features = file.create_dataset("features", shape, np.uint8)
        for path, images in shards.items():
            shard, groups = load_file(path), np.array(images)
            rows, _ = ragged.take(detections.offsets, groups)
            for name in ("boxes", "scores", "classes"):
                getattr(detections, name)[rows] = shard[name]
            for name, first in ("given_features", 0), ("features", len(annotations)):
                _, splits = ragged.take(offsets, first + groups)
                for group, block in zip(groups, np.split(shard[name], splits[1:-1]), strict=True):
                    features[offsets[first + group] : offsets[first + group + 1]] = block
        files.put(file, **vars(detections))
