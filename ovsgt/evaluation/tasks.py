"""PredCls, SGCls and SGDet: what each task is given, and what it predicts."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ovsgt.core import words
from ovsgt.core.scenes import Scenes
from ovsgt.decoding.objects import InferenceParams, Objects, detected_objects, given_objects, relate
from ovsgt.decoding.ranking import Ranking
from ovsgt.decoding.scores import PredicateScorer
from ovsgt.evaluation.metrics import MISSED, PAPER_TOP
from ovsgt.graphs.dataset import GraphDataset


@dataclass(frozen=True)
class Prediction:
    """One batch of images, with their relations ranked."""

    objects: Objects
    scenes: Scenes
    scores: np.ndarray  # [R]


def with_ranking(scenes: Scenes, ranking: Ranking) -> Scenes:
    return replace(scenes, relation_offsets=ranking.offsets, relations=ranking.relations)


class Predictor:
    """Runs a network on a data set. `names` [V, T] embeds the data set's names, unseen ones too."""

    def __init__(
        self,
        dataset: GraphDataset,
        scorer: PredicateScorer,
        names: np.ndarray,
        params: InferenceParams,
    ) -> None:
        self.dataset, self.scorer, self.params = dataset, scorer, params
        network, data = scorer.network, dataset.annotations
        ours = list(dict.fromkeys(network.card.names + data.names))
        self.to_data, self.from_data = (
            words.lookup(ours, data.names),
            words.lookup(data.names, ours),
        )
        others = torch.from_numpy(names[self.to_data[len(network.names) :]]).to(network.device)
        self.names = network.name_vectors(torch.cat([network.names, others]))

    def graphs(self, task: str, images: np.ndarray) -> np.ndarray:
        return self.dataset.detected(images) if task == "sgdet" else images

    def __call__(self, task: str, graphs: np.ndarray, per_pair: int = PAPER_TOP) -> Prediction:
        dataset, network = self.dataset, self.scorer.network
        nodes = dataset.nodes(graphs)
        if task == "predcls":
            objects = given_objects(network, nodes, self.from_data[dataset.true_labels(graphs)])
        elif task == "sgcls":
            objects = given_objects(network, nodes, np.full(len(nodes.boxes), -1))
        else:
            objects = detected_objects(network, nodes, self.params)
        ranking = relate(objects, self.scorer, self.names, MISSED, per_pair)
        scenes = replace(
            dataset.annotations.take(dataset.image_of(graphs)),
            box_offsets=objects.nodes.offsets,
            boxes=objects.nodes.boxes,
            labels=self.to_data[objects.labels.cpu().numpy()],
        )
        return Prediction(objects, with_ranking(scenes, ranking), ranking.scores)
