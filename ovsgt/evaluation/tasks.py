"""PredCls, SGCls and SGDet: what each task is given, and what it predicts."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ovsgt import words
from ovsgt.corpus import Corpus
from ovsgt.evaluation.metrics import MISSED, PAPER_TOP
from ovsgt.model.batch import Batch
from ovsgt.model.network import Network
from ovsgt.model.scoring import PredicateScorer
from ovsgt.ranking import Ranking, rank
from ovsgt.scenes import Scenes

TASKS = {"predcls": "PredCls", "sgcls": "SGCls", "sgdet": "SGDet"}


@dataclass(frozen=True)
class Prediction:
    """One batch of images, with their relations ranked."""

    batch: Batch
    box_scores: Tensor  # [N]
    scenes: Scenes
    scores: np.ndarray  # [R]


def with_ranking(scenes: Scenes, ranking: Ranking) -> Scenes:
    return replace(scenes, relation_offsets=ranking.offsets, relations=ranking.relations)


class Predictor:
    """Runs a network on a corpus. `names` [V, T] embeds the data set's names, unseen ones too."""

    def __init__(
        self, corpus: Corpus, network: Network, scorer: PredicateScorer, names: Tensor
    ) -> None:
        self.corpus, self.network, self.scorer = corpus, network, scorer
        self.names = network.name_vectors(names.to(network.device))
        self.places = words.lookup(network.card.names, corpus.annotations.names)

    def graphs(self, task: str, images: np.ndarray) -> np.ndarray:
        return self.corpus.detected(images) if task == "sgdet" else images

    def __call__(self, task: str, graphs: np.ndarray, per_pair: int = PAPER_TOP) -> Prediction:
        corpus, device = self.corpus, self.network.device
        batch = corpus.batch(graphs).to(device)
        if task == "predcls":
            labels = corpus.true_labels(graphs)
            box_scores = torch.ones(len(labels), device=device)
        else:
            named, box_scores = self.network.name(batch)
            labels = self.places[named.cpu().numpy()]
        scores = self.scorer(batch, self.names, torch.from_numpy(labels).to(device).long())
        ranking = rank(batch, scores, box_scores, MISSED, per_pair)
        rows, offsets = corpus.nodes(graphs)
        images = corpus.annotations.take(corpus.image_of(graphs))
        scenes = replace(images, box_offsets=offsets, boxes=corpus.boxes[rows], labels=labels)
        return Prediction(batch, box_scores, with_ranking(scenes, ranking), ranking.scores)
