"""The loop over a split that validation and evaluation share."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ovsgt.core import ragged
from ovsgt.core.scenes import Scenes
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.runtime.distributed import Distributed


def tabulate(
    dataset: GraphDataset,
    graphs: np.ndarray,
    truth: Scenes,
    measure: Callable[[Scenes, np.ndarray, Nodes], np.ndarray],
    columns: int,
    dist: Distributed,
    label: str,
) -> np.ndarray:
    """A row of whole numbers [R, columns] for each relation of `truth`, which has an image a graph.

    `measure` gives the rows for a batch's truth, graphs and nodes. Each batch goes to one process,
    which reads its next ones from the disk meanwhile.
    """
    table = np.zeros((len(truth.relations), columns), dtype=np.int32)
    batches = dist.share(dataset.chunks(graphs, dist.device.type))
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.map(dataset.nodes, batches, buffersize=2)
        for batch, nodes in zip(dist.progress(batches, label), ahead, strict=True):
            images = np.searchsorted(graphs, batch)
            rows, _ = ragged.take(truth.relation_offsets, images)
            table[rows] = measure(truth.take(images), batch, nodes)
    return dist.sum_array(table)
