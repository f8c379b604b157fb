"""One image of the project's data: each true relation's rank, and why it was missed."""

from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import torch

from ovsgt.core.errors import InputError, some
from ovsgt.core.scenes import SPLITS
from ovsgt.data import seen
from ovsgt.data.formats.records import to_records
from ovsgt.decoding.settings import read_settings
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.evaluation import gallery, metrics
from ovsgt.evaluation.causes import CAUSES, FOUND
from ovsgt.evaluation.labels import TASKS
from ovsgt.evaluation.run import Evaluator
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.folder import load_network
from ovsgt.project.params import dotted
from ovsgt.runtime import files
from ovsgt.runtime.device import default_device
from ovsgt.runtime.distributed import Distributed
from ovsgt.viz.drawing import stacked
from ovsgt.viz.scene_graph import SceneGraph

DATA = Path("data")
MODEL = DATA / "model"


def _find(name: str, images: list[str]) -> int:
    """By its name in the data, or by a path to it, or without the extension."""
    stems = [Path(image).stem for image in images]
    for known, asked in (images, name), (stems, Path(name).stem):
        if len(found := [n for n, image in enumerate(known) if image == asked]) == 1:
            return found[0]
    near = [images[n] for n in found] or get_close_matches(name, images) or images
    raise InputError(f"{name}: not one image of the data; name one such as {some(near)}")


class Explanation:
    def __init__(self, name: str) -> None:
        self.root = Path(dotted()["data.root"])
        if not (MODEL / "model.json").exists():
            raise InputError(f"no {MODEL} here; run `dvc repro`, or `dvc exp apply NAME`")
        dataset, dist = GraphDataset(DATA), Distributed(default_device())
        self.image = np.array([_find(name, dataset.annotations.images)])
        network, text = (
            load_network(MODEL, dist.device),
            files.load(DATA / "text.h5", TextEmbeddings),
        )
        self.evaluator = Evaluator(dataset, text, network, seen.read(), read_settings(MODEL), dist)
        self.truth, self.split = (
            dataset.annotations.take(self.image),
            dataset.annotations.splits[self.image[0]],
        )
        self.photo = dataset.annotations.photos[self.image[0]]

    @torch.no_grad()
    def lines(self) -> Iterator[str]:
        evaluator, truth = self.evaluator, self.truth
        graph = SceneGraph.from_record(next(to_records(truth)))
        names, met = graph.names(), set()
        triplets = [
            f"{names[r.subject]} → {r.predicate} → {names[r.object]}" for r in graph.relations
        ]
        yield f"{truth.images[0]}, in {SPLITS[self.split]}: {len(triplets)} true relations"
        for task, title in TASKS.items():
            if not (triplets and len(evaluator.possible(self.image, task))):
                continue
            graphs = evaluator.predictor.graphs(task, self.image)
            matches = evaluator.match(truth, graphs, evaluator.predictor(task, graphs))
            yield from ("", title)
            rows = triplets, matches.hits[:, metrics.BEST], matches.causes, matches.said
            for triplet, rank, step, said in zip(*rows, strict=True):
                cause = "" if step == FOUND else list(CAUSES)[step]
                met.add(cause)
                note = f"{cause} ({truth.predicates[said]})" if cause == "predicate" else cause
                place = rank + 1 if rank < metrics.MISSED else "-"
                yield f"{place:>5}  {triplet:<{max(map(len, triplets))}}  {note}".rstrip()
        yield from ["", f"A dash is a rank beyond {metrics.MISSED}."] * bool(triplets)
        yield from (f"{cause}: {meaning}" for cause, meaning in CAUSES.items() if cause in met)

    def draw(self, path: Path) -> None:
        """The truth beside each task's best relations."""
        panels = gallery.pictures(self.evaluator, self.image, self.root).values()
        with files.atomic(path) as partial:
            stacked(list(panels)).save(partial, "JPEG", quality=88)
