"""k-NN pruning (§3.3.1) and the Laplacian encoding (Eq. 4-6), for stacks of equal-sized graphs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import lapack

from ovsgt.core import ragged
from ovsgt.core.boxes import area, centres, intersection, iou
from ovsgt.core.params import Count, Natural, Share, Weight, params

if TYPE_CHECKING:
    from torch import Tensor

STACK_CELLS = 100_000  # Pairs handled at once: few enough to stay in the processor's cache.


@params
class GraphParams:
    k: Count | None
    overlap: Weight
    eigenvectors: Natural
    duplicate_iou: Share
    match_alpha: Share
    match_min_iou: Share


@dataclass(frozen=True, kw_only=True)
class Structure:
    """What §3.3.1 and Eq. 6 add to N boxes."""

    neighbours: np.ndarray  # [N, k] indices into the node's graph, then -1; [N, 0] if complete
    eigenvectors: np.ndarray  # [N, m]


def distinct[Array: (np.ndarray, Tensor)](boxes: Array, most_iou: float) -> Array:
    """Which detections [Q, 4], the most confident first, are no near-copy of an earlier one."""
    alike = iou(boxes[:, None], boxes) > most_iou
    places = (boxes[:, 0] == boxes[:, 0]).cumsum(0)  # 1 to Q, in the boxes' own library.
    return (alike & (places < places[:, None])).sum(1) == 0


def distances(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """d(c_i, c_j) [G, n, n] between the centres of boxes [G, n, 4], over image sizes [G, 2]."""
    x, y = np.moveaxis(centres(boxes, sizes[:, None]), -1, 0).copy()
    return np.sqrt((x[:, :, None] - x[:, None]) ** 2 + (y[:, :, None] - y[:, None]) ** 2)


def nearest(distance: np.ndarray, k: int) -> np.ndarray:
    """Each node's min(k, n - 1) nearest others, the earlier node winning a tie."""
    n = distance.shape[-1]
    # Non-negative floats order as their bits do, so a node's number can ride in the lowest bits.
    spare = (1 << n.bit_length()) - 1
    keys = distance.view(np.int32) & ~spare | np.arange(n, dtype=np.int32)
    keys[:, range(n), range(n)] = np.iinfo(np.int32).max
    keys.sort(axis=-1)
    return keys[..., : min(k, n - 1)] & spare


def laplacian_eigenvectors(distance: np.ndarray, count: int) -> np.ndarray:
    """The min(count, n) smallest eigenvectors [G, n, ·] of L_norm, over all pairs of nodes.

    A_ij = 1 / (1 + d_ij) (Eq. 4), and L_norm = D^-1/2 (D - A) D^-1/2 (Eq. 5). Its eigenvectors
    are those of -D^-1/2 A D^-1/2, in the same order. Each is signed so that its largest entry
    is positive.
    """
    n = distance.shape[-1]
    count = min(count, n)
    adjacency = 1 / (1 + distance)
    adjacency[:, range(n), range(n)] = 0
    scale = 1 / np.sqrt(adjacency.sum(axis=-1, keepdims=True).clip(min=1e-12))
    adjacency *= -scale
    adjacency *= scale.mT
    vectors = np.stack(
        [
            lapack.ssyevx(matrix.T, range="I", il=1, iu=count, lower=1, overwrite_a=1)[1]
            for matrix in adjacency
        ]
    )
    largest = np.abs(vectors).round(4).argmax(axis=1, keepdims=True)
    return vectors * np.sign(np.take_along_axis(vectors, largest, axis=1))


def build_structure(
    boxes: np.ndarray, offsets: np.ndarray, sizes: np.ndarray, params: GraphParams
) -> Structure:
    """The structure of G graphs, from their boxes [N, 4], offsets [G + 1] and sizes [G, 2].

    Nodes are taken in the order of their coordinates, so ties fall the same way however the
    boxes were listed.
    """
    counts = np.diff(offsets)
    neighbours = np.full((len(boxes), params.k or 0), -1, dtype=np.int16)
    eigenvectors = np.zeros((len(boxes), params.eigenvectors), dtype=np.float16)
    for n in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == n)
        for graphs in np.array_split(alike, min(len(alike) * n * n // STACK_CELLS + 1, len(alike))):
            rows = ragged.take(offsets, graphs)[0].reshape(-1, n)
            order = np.lexsort(np.moveaxis(boxes[rows], -1, 0))
            rows = np.take_along_axis(rows, order, axis=1)
            stack = boxes[rows]
            distance = distances(stack, sizes[graphs].astype(np.float32))
            if params.eigenvectors:
                vectors = laplacian_eigenvectors(distance, params.eigenvectors)
                eigenvectors[rows, : vectors.shape[-1]] = vectors
            if params.k:
                if params.overlap:
                    inside = (
                        intersection(stack[:, :, None], stack[:, None]) / area(stack)[..., None]
                    )
                    distance += np.float32(params.overlap) * (1 - inside).clip(min=0)
                near = nearest(distance, params.k)
                neighbours[rows, : near.shape[-1]] = np.take_along_axis(order[:, None], near, -1)
    return Structure(neighbours=neighbours, eigenvectors=eigenvectors)


def edges(neighbours: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The subjects [E] and objects [E] of all edges, as rows, in order of subject and object.

    Two nodes are joined both ways if either is among the other's `neighbours`.
    """
    graph, index = ragged.owners(offsets), ragged.positions(offsets)
    first = offsets[graph]
    cells = ragged.to_offsets(np.diff(offsets)[graph])  # Where each node's row of A starts.
    joined = np.full(cells[-1], neighbours.shape[1] == 0)
    others = np.where(neighbours < 0, index[:, None], neighbours)
    joined[cells[:-1, None] + others] = True
    joined[cells[first[:, None] + others] + index[:, None]] = True
    joined[cells[:-1] + index] = False
    kept = np.flatnonzero(joined)
    subjects = ragged.owners(np.searchsorted(kept, cells))
    return subjects, kept + (first - cells[:-1])[subjects]
