"""The `graphs` stage as a NumPy loop over images."""

import h5py
import numpy as np
from scipy.optimize import linear_sum_assignment

from ovsgt.core.boxes import area, intersection, iou
from ovsgt.core.scenes import Annotations
from ovsgt.detection.store import Detections
from ovsgt.graphs.matching import name_similarity
from ovsgt.graphs.structure import GraphParams
from ovsgt.runtime import files
from stages.common import ANNOTATIONS, DETECTIONS, read_params


def structure(boxes: np.ndarray, size: np.ndarray, params: GraphParams) -> tuple[np.ndarray, ...]:
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 / size
    distance = np.linalg.norm(centres[:, None] - centres, axis=-1)
    adjacency = 1 / (1 + distance) - np.eye(len(boxes))
    degrees = adjacency.sum(axis=1)
    laplacian = (np.diag(degrees) - adjacency) / np.sqrt(np.outer(degrees, degrees))
    vectors = np.linalg.eigh(laplacian)[1][:, : params.eigenvectors]
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), range(vectors.shape[1])])
    distance += params.overlap * (1 - intersection(boxes[:, None], boxes) / area(boxes)[:, None])
    np.fill_diagonal(distance, np.inf)
    return distance.argsort(axis=1)[:, : params.k].astype(np.int16).ravel(), vectors.astype(
        np.float16
    ).ravel()


if __name__ == "__main__":
    params = read_params(GraphParams, "graph")
    truth, found = files.load(ANNOTATIONS, Annotations), files.load(DETECTIONS, Detections)
    found = found.take(truth.photos)
    pixels, similarity = (
        found.boxes(truth.sizes),
        name_similarity(found.source["classes"], truth.names),
    )
    results = []
    for image, size in enumerate(truth.sizes):
        true, rows = (slice(*o[image : image + 2]) for o in (truth.box_offsets, found.offsets))
        boxes = pixels[rows]
        kept = ~np.tril(iou(boxes[:, None], boxes) > params.duplicate_iou, -1).any(axis=1)
        overlap = iou(boxes[kept, None], truth.boxes[true])
        alike = similarity[found.classes[rows][kept]][:, truth.labels[true]]
        i, j = linear_sum_assignment(
            -params.match_alpha * overlap - (1 - params.match_alpha) * alike
        )
        matches = np.stack([i, j], axis=1)[overlap[i, j] >= params.match_min_iou].ravel()
        graphs = structure(truth.boxes[true], size, params), structure(boxes[kept], size, params)
        results.append((*graphs[0], *graphs[1], kept, matches))
    with h5py.File("plain.h5", "w") as file:
        for number, parts in enumerate(zip(*results, strict=True)):
            file[str(number)] = np.concatenate(parts)
