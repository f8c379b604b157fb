"""The outputs of `prepare`, `detect`, `encode` and `graphs`, read together a batch at a time."""

import os
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import h5py
import numpy as np

from ovsgt.core import ragged
from ovsgt.core.scenes import Annotations
from ovsgt.data import seen
from ovsgt.data.photo_list import PhotoList
from ovsgt.detection.store import Detections
from ovsgt.encoders.store import TABLE, Features
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.build import Graphs
from ovsgt.runtime import files

CPU_CHUNK_EDGES, GPU_CHUNK_EDGES = 30_000, 100_000


class Detected(NamedTuple):
    """G graphs of detected boxes, with N nodes. The fields are those of `Nodes` and `Graphs`."""

    graphs: np.ndarray  # [G] ascending
    sizes: np.ndarray  # [G] how many nodes each has
    boxes: np.ndarray
    confidence: np.ndarray
    origins: np.ndarray
    neighbours: np.ndarray
    eigenvectors: np.ndarray
    matches: np.ndarray


class GraphDataset:
    """With I images, graph i joins image i's annotated boxes and graph I + i its detected ones."""

    def __init__(self, folder: Path) -> None:
        self.annotations = truth = files.load(folder / "annotations.h5", Annotations)
        self.graphs = files.load(folder / "graphs.h5", Graphs)
        self.stored = files.load(folder / "features.h5", Features)
        photos = files.load(folder / "photos.h5", PhotoList)
        found = files.load(folder / "detections.h5", Detections).take(truth.photos)
        self.source, self.has_photo = found.source, truth.has_photo
        self.marks = seen.marks(truth, photos.digests_of(truth))

        kept, given = self.graphs.kept, len(truth.boxes)
        self.offsets = np.concatenate(
            [truth.box_offsets, given + ragged.keep(found.offsets, kept)[1:]]
        )
        self.boxes = np.concatenate([truth.boxes, found.boxes(truth.sizes)[kept]])
        self.confidence = np.concatenate([np.ones(given, np.float32), found.scores[kept]])
        self.classes = np.concatenate([np.full(given, -1, np.int16), found.classes[kept]])
        indices = ragged.positions(truth.box_offsets), ragged.positions(found.offsets)[kept]
        self.origins = np.concatenate(indices, dtype=np.int16)
        self._path = folder / "features.h5"
        self._open: dict[int, h5py.Dataset] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_open": {}}

    def with_detected(self, detected: Detected) -> Self:
        """A copy that has only these detected graphs. Their nodes have no classes."""
        other, images = copy(self), len(self.annotations)
        given, counts = self.offsets[images], np.diff(self.offsets)
        counts[images:], counts[detected.graphs] = 0, detected.sizes

        def joined(owner: object, *names: str) -> dict[str, Any]:
            return {
                n: np.concatenate([getattr(owner, n)[:given], getattr(detected, n)]) for n in names
            }

        vars(other).update(joined(self, "boxes", "confidence", "origins"))
        more = (0, detected.neighbours.shape[1] - self.graphs.neighbours.shape[1])
        padded = np.pad(self.graphs.neighbours[:given], [(0, 0), more], constant_values=-1)
        graphs = replace(self.graphs, neighbours=padded)
        other.graphs = replace(graphs, **joined(graphs, "neighbours", "eigenvectors", "matches"))
        other.offsets, other.classes = (
            ragged.to_offsets(counts),
            np.full(len(other.boxes), -1, np.int16),
        )
        return other

    def image_of(self, graphs: np.ndarray) -> np.ndarray:
        return graphs % len(self.annotations)

    def unseen(self, split: int, trained_on: np.ndarray) -> np.ndarray:
        """A split's images that have relations, and none of the marks in `trained_on`."""
        data = self.annotations
        return np.flatnonzero((data.splits == split) & seen.fresh(data, self.marks, trained_on))

    def detected(self, images: np.ndarray) -> np.ndarray:
        """The detected graphs of those images that have a photo."""
        return len(self.annotations) + images[self.has_photo[images]]

    def rows(self, graphs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and offsets of the graphs' nodes."""
        return ragged.take(self.offsets, graphs)

    def true_labels(self, graphs: np.ndarray) -> np.ndarray:
        """The annotated name of each node, through Eq. 3; -1 where it matches no box."""
        rows, offsets = self.rows(graphs)
        first = np.repeat(self.annotations.box_offsets[self.image_of(graphs)], np.diff(offsets))
        matches = self.graphs.matches[rows]
        return np.where(
            matches >= 0, self.annotations.labels.take(first + matches, mode="clip"), -1
        )

    def features(self, graphs: np.ndarray) -> np.ndarray:
        """The stored features of the nodes of graphs that have a photo."""
        if os.getpid() not in self._open:  # An HDF5 handle must not cross a fork.
            self._open[os.getpid()] = h5py.File(self._path)[TABLE]
        table, stored = self._open[os.getpid()], self.stored.offsets
        blocks = [
            table[stored[g] : stored[g + 1]][self.origins[self.offsets[g] : self.offsets[g + 1]]]
            for g in graphs
        ]
        return np.concatenate([np.empty((0, table.shape[1]), np.uint8), *blocks])

    def nodes(self, graphs: np.ndarray, hidden: np.ndarray | bool = False) -> Nodes:
        """The graphs, without the visual features of those that are `hidden` [G]."""
        rows, offsets = self.rows(graphs)
        images = self.image_of(graphs)
        has_features = self.has_photo[images] & np.logical_not(hidden)
        return Nodes(
            offsets=offsets,
            sizes=self.annotations.sizes[images],
            boxes=self.boxes[rows],
            confidence=self.confidence[rows],
            origins=self.origins[rows],
            has_features=has_features,
            features=self.features(graphs[has_features]),
            neighbours=self.graphs.neighbours[rows],
            eigenvectors=self.graphs.eigenvectors[rows],
        )

    def chunks(self, graphs: np.ndarray, device_type: str) -> list[np.ndarray]:
        """Split graphs into batches of about equal cost: larger on a GPU than on a CPU."""
        nodes = self.offsets[graphs + 1] - self.offsets[graphs]
        degree = np.minimum(nodes, self.graphs.neighbours.shape[1] or nodes)
        number = np.cumsum(nodes * degree + 50) // (
            CPU_CHUNK_EDGES if device_type == "cpu" else GPU_CHUNK_EDGES
        )
        return np.split(graphs, np.flatnonzero(np.diff(number)) + 1) if len(graphs) else []
