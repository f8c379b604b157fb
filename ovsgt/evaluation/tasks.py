"""PredCls, SGCls and SGDet: what each task is given, and what it predicts."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ovsgt.core import words
from ovsgt.core.scenes import Scenes
from ovsgt.decoding.decoder import Decoder
from ovsgt.decoding.names import Names
from ovsgt.decoding.objects import Objects
from ovsgt.decoding.params import DecodingParams
from ovsgt.decoding.scores import EdgeScores, PredicateScorer
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.evaluation.labels import TASKS
from ovsgt.evaluation.metrics import MISSED, PAPER_TOP
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.graphs.ranking import CHUNK_EDGES
from ovsgt.model.network import Network


@dataclass(frozen=True)
class Prediction:
    """One batch of images, with their relations ranked."""

    objects: Objects
    scenes: Scenes
    scores: np.ndarray  # [R]
    edge_scores: EdgeScores
    offered: np.ndarray  # [P] each offered predicate's index among the data's

    def best_predicates(self, edges: np.ndarray) -> np.ndarray:
        """What some edges [n] would be called, whether or not they were ranked."""
        parts = torch.from_numpy(edges).to(self.objects.labels.device).split(CHUNK_EDGES)
        best = torch.cat([self.edge_scores.of(part).argmax(dim=1) for part in parts])
        return self.offered[best.cpu().numpy()]


class Predictor:
    """Runs a network on a data set, offering it all of that data's words."""

    def __init__(
        self, dataset: GraphDataset, text: TextEmbeddings, network: Network, params: DecodingParams
    ) -> None:
        data, card = dataset.annotations, network.card
        unused = set(data.predicates) - {*card.predicates, *card.held_out}
        predicates = (params.truth and params.shown_predicates) or data.predicates
        self.predicates = words.lookup(predicates, data.predicates)
        new = self.predicates[words.lookup(predicates, card.predicates) < 0]
        embeddings = torch.from_numpy(text.predicates[new])
        self.dataset = dataset
        self.decoders = {
            task: Decoder(
                PredicateScorer(network, predicates, embeddings, params.for_task(task), unused)
            )
            for task in TASKS
        }
        new = np.flatnonzero(words.lookup(data.names, card.names) < 0)
        others = [data.names[n] for n in new]
        offered = card.names if card.text_columns is None else data.names
        offered = list(params.shown_names) if params.truth and params.shown_names else offered
        vectors = torch.from_numpy(text.names[new])
        self.names = Names.of(network, others, vectors, offered, params.names)
        self.to_data = words.lookup(self.names.words, data.names)
        self.from_data = words.lookup(data.names, self.names.words)

    def graphs(self, task: str, images: np.ndarray) -> np.ndarray:
        return self.dataset.detected(images) if task == "sgdet" else images

    def __call__(
        self,
        task: str,
        graphs: np.ndarray,
        top: int | None = MISSED,
        per_pair: int = PAPER_TOP,
        nodes: Nodes | None = None,
    ) -> Prediction:
        """`nodes` are those of the `graphs`, if they have been read."""
        dataset, decoder = self.dataset, self.decoders[task]
        nodes = dataset.nodes(graphs) if nodes is None else nodes
        if task == "predcls":
            objects = decoder.given(nodes, self.from_data[dataset.true_labels(graphs)], self.names)
        elif task == "sgcls":
            objects = decoder.given(nodes, np.full(len(nodes.boxes), -1), self.names)
        else:
            classes = dataset.classes[dataset.rows(graphs)[0]]
            objects = decoder.detected(nodes, classes, dataset.source["classes"], self.names)
        ranking = decoder.relate(
            objects, scores := decoder.scores(objects, self.names), top, per_pair
        )
        ranking.relations[:, 1] = self.predicates[ranking.relations[:, 1]]
        scenes = replace(
            dataset.annotations.take(dataset.image_of(graphs)),
            box_offsets=objects.nodes.offsets,
            boxes=objects.nodes.boxes,
            labels=self.to_data[objects.labels.cpu().numpy()],
        )
        return Prediction(objects, ranking.fill(scenes), ranking.scores, scores, self.predicates)
