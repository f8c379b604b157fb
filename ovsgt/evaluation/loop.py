"""The loop over a split that validation and evaluation share."""

from collections.abc import Callable

import numpy as np

from ovsgt.core import ragged
from ovsgt.core.scenes import Scenes
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.runtime.distributed import Distributed


def tabulate(
    dataset: GraphDataset,
    graphs: np.ndarray,
    truth: Scenes,
    measure: Callable[[Scenes, np.ndarray], np.ndarray],
    columns: int,
    dist: Distributed,
    label: str,
) -> np.ndarray:
    """A row of whole numbers [R, columns] for each relation of `truth`, which has an image a graph.

    `measure` gives the rows for a batch's truth and graphs. Each batch goes to one process.
    """
    table = np.zeros((len(truth.relations), columns), dtype=np.int32)
    for batch in dist.progress(dist.share(dataset.chunks(graphs, dist.device.type)), label):
        images = np.searchsorted(graphs, batch)
        table[ragged.take(truth.relation_offsets, images)[0]] = measure(truth.take(images), batch)
    return dist.sum_array(table)
