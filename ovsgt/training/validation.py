"""The score by which training keeps an epoch. It rests on the network alone, not on decoding."""

import numpy as np
import torch

from ovsgt.core.scenes import Scenes
from ovsgt.evaluation.loop import tabulate
from ovsgt.evaluation.metrics import MISSED, VARIANTS, first_hits, recalls
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.graphs.ranking import ScoreTable, rank
from ovsgt.model.network import Network
from ovsgt.runtime.distributed import Distributed


@torch.no_grad()
def validation_recall(
    network: Network,
    dataset: GraphDataset,
    names: np.ndarray,
    images: np.ndarray,
    dist: Distributed,
) -> float:
    """PredCls R@50 + mR@50, with only the trained predicates offered or counted.

    `names` [·, T] embeds the data set's names.
    """
    data, device = dataset.annotations, network.device
    vectors = network.name_vectors(torch.from_numpy(names).to(device))
    truth = data.take(images).with_vocabulary(data.names, network.card.predicates)
    truth = truth.keep_relations(truth.relations[:, 1] >= 0)

    def measure(truth: Scenes, _: np.ndarray, nodes: Nodes) -> np.ndarray:
        batch, labels = nodes.batch().to(device), torch.from_numpy(truth.labels)
        log_p, related = network(batch, vectors, labels.to(device).long(), network.seen_vectors())
        ranking = rank(batch, ScoreTable(log_p + related), batch.confidence, MISSED)
        return first_hits(truth, ranking.fill(truth))

    hits = tabulate(dataset, images, truth, measure, len(VARIANTS), dist, "Validating")
    figures = recalls(truth, hits)
    return figures.get("R@50", 0) + figures.get("mR@50", 0)
