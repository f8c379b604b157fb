"""The outputs of `prepare`, `detect` and `graphs`, read together a batch at a time."""

import os
from pathlib import Path

import h5py
import numpy as np

from ovsgt import files, ragged
from ovsgt.detection.store import Detections
from ovsgt.graphs.build import Graphs
from ovsgt.graphs.structure import Structure
from ovsgt.model.batch import Batch, make_batch
from ovsgt.scenes import Annotations


class Corpus:
    """With I images, graph i joins image i's annotated boxes and graph I + i its detected ones."""

    def __init__(self, annotations: Path, detections: Path, graphs: Path) -> None:
        self.annotations = truth = files.load(annotations, Annotations)
        self.graphs = files.load(graphs, Graphs)
        found = files.load(detections, Detections)
        self.detector = found.provenance | {"classes": len(found.class_names)}
        self.has_photo = truth.has_photo
        self.offsets = np.concatenate([truth.box_offsets, len(truth.boxes) + found.offsets[1:]])
        self.boxes = np.concatenate([truth.boxes, found.boxes])
        self.confidence = np.concatenate([np.ones(len(truth.boxes), np.float32), found.scores])
        self._feature_offsets = found.feature_offsets
        self._path = detections
        self._open: dict[int, h5py.Dataset] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_open": {}}

    def image_of(self, graphs: np.ndarray) -> np.ndarray:
        return graphs % len(self.annotations)

    def detected(self, images: np.ndarray) -> np.ndarray:
        """The detected graphs of those images that have a photo."""
        return len(self.annotations) + images[self.has_photo[images]]

    def nodes(self, graphs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and offsets of the graphs' nodes."""
        return ragged.take(self.offsets, graphs)

    def true_labels(self, graphs: np.ndarray) -> np.ndarray:
        """The annotated name of each node, through Eq. 3; -1 where it matches no box."""
        rows, offsets = self.nodes(graphs)
        first = np.repeat(self.annotations.box_offsets[self.image_of(graphs)], np.diff(offsets))
        matches = self.graphs.matches[rows]
        return np.where(matches >= 0, self.annotations.labels.take(first + matches, mode="clip"), -1)

    def features(self, graphs: np.ndarray) -> np.ndarray:
        """The stored features of the graphs' nodes. Graphs without a photo give no rows."""
        if os.getpid() not in self._open:  # An HDF5 handle must not cross a fork.
            self._open[os.getpid()] = h5py.File(self._path, locking=False)["features"]
        table, offsets = self._open[os.getpid()], self._feature_offsets
        blocks = [table[offsets[graph] : offsets[graph + 1]] for graph in graphs]
        return np.concatenate([np.empty((0, table.shape[1]), np.uint8), *blocks])

    def batch(self, graphs: np.ndarray, hidden: np.ndarray | bool = False) -> Batch:
        """The graphs, without the visual features of those that are `hidden` [G]."""
        rows, offsets = self.nodes(graphs)
        images = self.image_of(graphs)
        pictured = self.has_photo[images] & np.logical_not(hidden)
        structure = Structure(
            neighbours=self.graphs.neighbours[rows], eigenvectors=self.graphs.eigenvectors[rows]
        )
        return make_batch(
            offsets,
            self.boxes[rows],
            self.annotations.sizes[images],
            self.confidence[rows],
            structure,
            pictured,
            self.features(graphs[pictured]),
        )

    def chunks(self, graphs: np.ndarray, device_type: str) -> list[np.ndarray]:
        """Split graphs into batches of about equal cost: cache-sized on a CPU, large on a GPU."""
        nodes = self.offsets[graphs + 1] - self.offsets[graphs]
        degree = np.minimum(nodes, self.graphs.neighbours.shape[1] or nodes)
        number = np.cumsum(nodes * degree + 50) // (10_000 if device_type == "cpu" else 200_000)
        return np.split(graphs, np.flatnonzero(np.diff(number)) + 1) if len(graphs) else []
