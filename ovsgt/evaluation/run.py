"""Evaluate a network and the frequency baseline on the validation and test splits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ovsgt.core import ragged, words
from ovsgt.core.params import params
from ovsgt.core.scenes import SPLITS, TRAIN, Scenes
from ovsgt.decoding.params import DecodingParams
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.evaluation import metrics
from ovsgt.evaluation.baseline import FrequencyBaseline
from ovsgt.evaluation.causes import CAUSES, causes
from ovsgt.evaluation.ceilings import reachable
from ovsgt.evaluation.labels import TASKS
from ovsgt.evaluation.loop import tabulate
from ovsgt.evaluation.tasks import Prediction, Predictor
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.graphs.ranking import rank
from ovsgt.model.network import Network
from ovsgt.runtime.distributed import Distributed

DISPLAY_PHOTOS = 500  # Of a split. The display costs as much as SGDet does, and this many suffice.
Keep = Callable[[str, Prediction], None]


@params
class EvaluateParams(DecodingParams):
    export: bool


class Matches(NamedTuple):
    """What became of R true relations."""

    hits: np.ndarray  # [R, variants], from `metrics.first_hits`
    baseline_hits: np.ndarray
    has_boxes: np.ndarray  # [R] whether the source's boxes cover it,
    has_edge: np.ndarray  # and two that the graph joins.
    guesses: np.ndarray  # [R] the best predicate ranked for each true pair, or -1; for given boxes
    causes: np.ndarray  # [R] from `causes`,
    said: np.ndarray  # and what its pair was called.

    @staticmethod
    def of(table: np.ndarray) -> Matches:
        """From the fields' columns, side by side."""
        variants = len(metrics.VARIANTS)
        hits, baseline_hits, rest = np.split(table, [variants, 2 * variants], axis=1)
        return Matches(hits, baseline_hits, *rest.T)


COLUMNS = 2 * len(metrics.VARIANTS) + len(Matches._fields) - 2


@dataclass(frozen=True)
class Result:
    """One task on one split."""

    truth: Scenes
    left_out: int  # Images that some weights were trained on.
    matches: Matches
    model: dict[str, float]
    baseline: dict[str, float]
    ceilings: dict[str, float]
    causes: dict[str, float]  # Of the misses. With R@50 they make 100.
    display: dict[str, float]  # For SGDet: how good the default output of `predict` is.


class Evaluator:
    def __init__(
        self,
        dataset: GraphDataset,
        text: TextEmbeddings,
        network: Network,
        trained_on: np.ndarray,
        params: DecodingParams,
        dist: Distributed,
    ) -> None:
        """No figure counts an image that has one of the marks in `trained_on`."""
        self.dataset, self.network, self.dist = dataset, network, dist
        self._unseen = [dataset.unseen(split, trained_on) for split in range(len(SPLITS))]
        self.predictor = Predictor(dataset, text, network, params)
        self.display = Predictor(dataset, text, network, params.for_display())
        data = dataset.annotations
        self.train = data.take(data.split(TRAIN))
        seen = words.lookup(data.predicates, network.card.predicates) >= 0
        self.baseline = FrequencyBaseline(
            self.train.keep_relations(seen[self.train.relations[:, 1]])
        )

    def images(self, split: int, task: str) -> np.ndarray:
        """The images that count."""
        return self.possible(self._unseen[split], task)

    def possible(self, images: np.ndarray, task: str) -> np.ndarray:
        """Tasks other than PredCls need the photo, and a model that has seen some."""
        has_photo = self.dataset.has_photo[images] & self.network.card.knows_photos
        return images if task == "predcls" else images[has_photo]

    def split(self, split: int, keep: Keep | None = None) -> dict[str, Result]:
        """The tasks that can run on a split. `keep` sees each prediction of this process."""
        return {t: self._task(split, t, keep) for t in TASKS if len(self.images(split, t))}

    @torch.no_grad()
    def _task(self, split: int, task: str, keep: Keep | None) -> Result:
        dataset, images = self.dataset, self.images(split, task)
        truth, graphs = dataset.annotations.take(images), self.predictor.graphs(task, images)

        def measure(truth: Scenes, graphs: np.ndarray, nodes: Nodes) -> np.ndarray:
            prediction = self.predictor(task, graphs, nodes=nodes)
            if keep:
                keep(task, prediction)
            return np.column_stack(self.match(truth, graphs, prediction))

        label = f"{TASKS[task]}, {SPLITS[split]}"
        found = Matches.of(tabulate(dataset, graphs, truth, measure, COLUMNS, self.dist, label))
        held_out, weights = self.network.card.held_out, metrics.image_weights(truth)
        every = self.possible(dataset.unseen(split, np.empty(0, np.uint64)), task)
        return Result(
            truth=truth,
            left_out=len(every) - len(images),
            matches=found,
            model=metrics.recalls(truth, found.hits, self.train, held_out),
            baseline=metrics.recalls(truth, found.baseline_hits, self.train, held_out),
            ceilings={
                "boxes": float(weights @ found.has_boxes),
                "pruning": float(weights @ found.has_edge),
            },
            causes={name: float(weights @ (found.causes == n)) for n, name in enumerate(CAUSES)},
            display=self._display(images[:DISPLAY_PHOTOS]) if task == "sgdet" else {},
        )

    def match(self, truth: Scenes, graphs: np.ndarray, prediction: Prediction) -> Matches:
        scenes, batch = prediction.scenes, prediction.objects.batch
        complete, scores = self.baseline(batch, scenes.labels, prediction.objects.nodes.origins)
        guessed = rank(
            complete, scores, prediction.objects.scores.cpu(), metrics.MISSED, metrics.PAPER_TOP
        )
        rows, offsets = self.dataset.rows(graphs)
        edges = torch.stack([batch.subjects, batch.objects]).cpu().numpy()
        hits = metrics.first_hits(truth, scenes)
        has_boxes = reachable(truth, self.dataset.boxes[rows], offsets)
        return Matches(
            hits,
            metrics.first_hits(truth, guessed.fill(scenes)),
            has_boxes,
            reachable(truth, scenes.boxes, scenes.box_offsets, edges),
            _guesses(truth, scenes),
            *causes(truth, prediction, has_boxes, hits[:, metrics.BEST]),
        )

    def _display(self, images: np.ndarray) -> dict[str, float]:
        """How many relations are shown, and the percentages of them and of the truth that match."""
        truth, graphs = self.dataset.annotations.take(images), self.dataset.detected(images)

        def measure(truth: Scenes, graphs: np.ndarray, nodes: Nodes) -> np.ndarray:
            shown = self.display("sgdet", graphs, top=None, per_pair=1, nodes=nodes).scenes
            counts = np.zeros(len(truth.relations), dtype=int)  # In each image's first row.
            counts[truth.relation_offsets[:-1]] = np.diff(shown.relation_offsets)
            found = metrics.first_hits(truth, shown)[:, metrics.VRD] < metrics.MISSED
            return np.column_stack([counts, found])

        table = tabulate(self.dataset, graphs, truth, measure, 2, self.dist, "Default display")
        shown, matched = table.sum(axis=0).tolist()
        return {
            "photos": len(truth),
            "relations a photo": shown / len(truth),
            "precision": 100 * matched / max(shown, 1),
            "recall": 100 * matched / len(truth.relations),
        }


def _guesses(truth: Scenes, ranked: Scenes) -> np.ndarray:
    width = max(len(truth.boxes), len(ranked.boxes))
    true, row = ragged.join(*(s * width + o for s, o in (truth.ends(), ranked.ends())))
    true, first = np.unique(true, return_index=True)
    guesses = np.full(len(truth.relations), -1)
    guesses[true] = ranked.relations[row[first], 1]
    return guesses
