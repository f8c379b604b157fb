"""Evaluate a network and the frequency baseline on the validation and test splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ovsgt.core import ragged, words
from ovsgt.core.params import params
from ovsgt.core.scenes import SPLITS, TEST, TRAIN, Scenes
from ovsgt.decoding.objects import InferenceParams
from ovsgt.decoding.ranking import rank
from ovsgt.decoding.scores import PredicateScorer
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.evaluation import metrics
from ovsgt.evaluation.baseline import FrequencyBaseline
from ovsgt.evaluation.ceilings import reachable
from ovsgt.evaluation.labels import TASKS
from ovsgt.evaluation.tasks import Prediction, Predictor, with_ranking
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.network import Network
from ovsgt.runtime.distributed import Distributed


@params
class EvaluateParams(InferenceParams):
    export: bool


@dataclass(frozen=True)
class Result:
    """One task on one split."""

    truth: Scenes
    hits: np.ndarray  # [R, variants], from `metrics.first_hits`
    guesses: np.ndarray  # [R] the best predicate ranked for each true pair, or -1; for given boxes
    model: dict[str, float]
    baseline: dict[str, float]
    ceilings: dict[str, float]


class Evaluator:
    def __init__(
        self,
        dataset: GraphDataset,
        text: TextEmbeddings,
        network: Network,
        params: InferenceParams,
        dist: Distributed,
    ) -> None:
        self.dataset, self.network, self.dist = dataset, network, dist
        data = dataset.annotations
        unused = set(data.predicates) - {*network.card.predicates, *network.card.held_out}
        scorer = PredicateScorer(
            network, data.predicates, torch.from_numpy(text.predicates), params, unused
        )
        self.predictor = Predictor(dataset, scorer, text.names, params)
        self.train = data.take(data.split(TRAIN))
        seen = words.lookup(data.predicates, network.card.predicates) >= 0
        self.baseline = FrequencyBaseline(
            self.train.keep_relations(seen[self.train.relations[:, 1]])
        )

    def images(self, split: int, task: str) -> np.ndarray:
        """The images that count. Tasks that need photos run only if every test image has one."""
        data, has_photo = self.dataset.annotations, self.dataset.has_photo
        related = np.diff(data.relation_offsets) > 0
        counted = related & (data.splits == split)
        if task != "predcls":
            counted &= has_photo & has_photo[related & (data.splits == TEST)].all()
            counted &= self.network.card.knows_photos
        return np.flatnonzero(counted)

    def split(
        self,
        split: int,
        tasks: Sequence[str] = tuple(TASKS),
        keep: Callable[[str, Prediction], None] | None = None,
    ) -> dict[str, Result]:
        """The tasks that can run on a split. `keep` sees each prediction of this process."""
        return {
            task: self._task(split, task, keep) for task in tasks if len(self.images(split, task))
        }

    @torch.inference_mode()
    def _task(
        self, split: int, task: str, keep: Callable[[str, Prediction], None] | None
    ) -> Result:
        dataset, dist = self.dataset, self.dist
        images = self.images(split, task)
        truth = dataset.annotations.take(images)
        chunks = dataset.chunks(self.predictor.graphs(task, images), dist.device.type)
        variants = len(metrics.VARIANTS)
        # The model's hits, the baseline's, the ceilings and the guess. One process writes a row.
        table = np.zeros((len(truth.relations), 2 * variants + 3), dtype=np.int32)
        for graphs in dist.progress(dist.share(chunks), f"{TASKS[task]}, {SPLITS[split]}"):
            prediction = self.predictor(task, graphs)
            indices = np.searchsorted(images, dataset.image_of(graphs))
            rows, _ = ragged.take(truth.relation_offsets, indices)
            table[rows] = self._match(truth.take(indices), graphs, prediction)
            if keep:
                keep(task, prediction)
        table = dist.sum_array(table)
        hits, baseline_hits, found, guesses = np.split(table, [variants, 2 * variants, -1], axis=1)
        held_out = self.network.card.held_out
        boxes, pruning = metrics.image_weights(truth) @ found
        return Result(
            truth=truth,
            hits=hits,
            guesses=guesses[:, 0],
            model=metrics.recalls(truth, hits, self.train, held_out),
            baseline=metrics.recalls(truth, baseline_hits, self.train, held_out),
            ceilings={"boxes": float(boxes), "pruning": float(pruning)},
        )

    def _match(self, truth: Scenes, graphs: np.ndarray, prediction: Prediction) -> np.ndarray:
        scenes, batch = prediction.scenes, prediction.objects.batch
        complete, scores = self.baseline(batch, scenes.labels)
        guessed = rank(
            complete, scores, prediction.objects.scores.cpu(), metrics.MISSED, metrics.PAPER_TOP
        )
        rows, offsets = self.dataset.rows(graphs)
        edges = torch.stack([batch.subjects, batch.objects]).cpu().numpy()
        return np.column_stack(
            [
                metrics.first_hits(truth, scenes),
                metrics.first_hits(truth, with_ranking(scenes, guessed)),
                reachable(truth, self.dataset.boxes[rows], offsets),
                reachable(truth, scenes.boxes, scenes.box_offsets, edges),
                _guesses(truth, scenes),
            ]
        )


def _guesses(truth: Scenes, ranked: Scenes) -> np.ndarray:
    width = max(len(truth.boxes), len(ranked.boxes))
    true, row = ragged.join(*(s * width + o for s, o in (truth.ends(), ranked.ends())))
    true, first = np.unique(true, return_index=True)
    guesses = np.full(len(truth.relations), -1)
    guesses[true] = ranked.relations[row[first], 1]
    return guesses
