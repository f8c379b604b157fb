"""The default pipeline's rates in one process, with start-up left out.

Every job ends by reading its result on the host, so the clock includes the device's work.
"""

import contextlib
import itertools
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import ovsgt
from benchmarks import generate, random_models
from benchmarks.harness import report, seconds, temporary_project
from ovsgt.core.scenes import TEST, Annotations
from ovsgt.data import seen
from ovsgt.data.photo_list import list_photos
from ovsgt.data.photos import photo_size
from ovsgt.data.prepare import DataParams, prepare
from ovsgt.detection.joined import join
from ovsgt.detection.run import detect
from ovsgt.detection.source import DetectorParams
from ovsgt.detection.sources import load_source
from ovsgt.detection.store import Detections, TrainedHead
from ovsgt.encoders.regions import load_encoders
from ovsgt.encoders.run import encode
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.evaluation.run import EvaluateParams, Evaluator
from ovsgt.graphs.build import build_graphs
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.graphs.structure import GraphParams
from ovsgt.model.folder import save_network
from ovsgt.model.network import Network
from ovsgt.prediction.model import SHIPPED
from ovsgt.runtime import files
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.box_head import train_head
from ovsgt.training.examples import RelationExamples
from ovsgt.training.loop import fit
from ovsgt.training.objective import RelationObjective
from ovsgt.training.run import new_network
from stages import common
from stages.box_head import read_head_params
from stages.encode import chosen_encoders
from stages.photos import photo_passes
from stages.train import read_recipe

BOXES = 12  # Annotated in each image, as in VG150.
HEAD_PHOTOS = 200  # The box head learns from this many.
EPOCHS = 4


def _prepare() -> Annotations:
    data, _ = prepare(common.read_params(DataParams, "data"))
    files.save(common.ANNOTATIONS, data)
    files.save(common.PHOTOS, list_photos(data, Path("root")))
    return data


def _untrained(
    data: Annotations, dist: Distributed
) -> tuple[GraphDataset, TextEmbeddings, Network]:
    """What follows `encode`, up to a new network."""
    found = files.load(common.DETECTIONS, Detections)
    files.save(common.GRAPHS, build_graphs(data, found, common.read_params(GraphParams, "graph")))
    generate.text(common.TEXT)
    dataset, text = GraphDataset(common.DATA), files.load(common.TEXT, TextEmbeddings)
    head = TrainedHead.load(common.BOX_HEAD)
    return dataset, text, new_network(dataset, text, head, read_recipe(), dist)


def graphs(images: int, dist: Distributed) -> None:
    """Training and evaluation, on generated graphs of VG150's sizes."""
    with temporary_project({}) as folder, contextlib.chdir(folder):
        generate.vg150(Path("root"), images, BOXES)
        generate.frozen_outputs(data := _prepare(), common.DATA)
        (dataset, text, network), recipe = _untrained(data, dist), read_recipe()
        network.namer.requires_grad_(False)
        objective = RelationObjective(network, recipe.loss, network.predicates[:0])
        named, train = np.zeros(len(dataset.boxes), int), replace(recipe.train, epochs=EPOCHS)
        examples, ends = RelationExamples(dataset, network.card, named, train, dist), []

        def end_epoch() -> float:
            ends.append(time.perf_counter())
            return 0

        end_epoch()
        fit(objective, examples, Path("relations.pt"), "", end_epoch)
        first, *later = examples.steps * train.batch_size / np.diff(ends)
        report("training relations, images a second", _rates(first, *later))

        params = common.read_params(EvaluateParams, "evaluate")
        evaluator = Evaluator(dataset, text, network.eval(), seen.read(), params, dist)
        count = len(evaluator.images(TEST, "sgdet"))
        rate = count / seconds(partial(evaluator.split, TEST))
        report("evaluating three tasks, images a second", f"{rate:.0f}")


def _rates(first: float, *later: float) -> str:
    return f"{first:.0f} at first, then {', '.join(f'{rate:.0f}' for rate in later)}"


def _annotate(paths: list[Path], count: int) -> None:
    """A data set of `count` photos with generated boxes. A repeated photo gets other bytes."""
    Path("root/images").mkdir(parents=True)
    random, records = np.random.default_rng(0), []
    for n, path in zip(range(count), itertools.cycle(paths)):
        Path("root/images", name := f"{n}{path.suffix}").write_bytes(path.read_bytes() + b"%d" % n)
        corners = np.sort(random.random((BOXES, 2, 2)), axis=1) * 0.9 + [[0], [0.1]]
        objects = [
            {"label": f"thing {random.integers(generate.NAMES)}", "box": box.ravel().tolist()}
            for box in corners * photo_size(path)
        ]
        relation = {"subject": 0, "predicate": f"relation {n % generate.PREDICATES}", "object": 1}
        records.append({"image": name, "objects": objects, "relations": [relation]})
    Path("root/graphs.jsonl").write_text("\n".join(map(json.dumps, records)))


def photos(paths: list[Path], count: int, folders: dict[str, str], dist: Distributed) -> None:
    """The stages that read photos, each twice from an empty cache; then prediction."""
    overrides: dict[str, object] = {
        "detector.model": folders[random_models.DETR],
        "box_head.model": folders[random_models.DINOV2],
        "encode.encoders": ["dinov2_masked", f"clip_masked:{folders[random_models.SIGLIP]}"],
        "box_head.epochs": 1,
        "box_head.min_steps": 0,
    }
    with temporary_project(overrides) as folder, contextlib.chdir(folder):
        _annotate(paths, count)
        data, passes = _prepare(), photo_passes(dist)
        few = replace(data, splits=np.where(np.arange(count) < HEAD_PHOTOS, data.splits, TEST))
        (head := train_head(few, passes, read_head_params(), folder)).save(common.BOX_HEAD)
        detector = load_source(common.read_params(DetectorParams, "detector"), dist.device)
        source = join(detector, head)
        encoders = load_encoders(chosen_encoders(), dist.device, source.backbone)
        for part in detector, *encoders:
            part.backbone.model  # noqa: B018 - loaded before the clock starts

        def rate(job: Callable[[], None]) -> float:
            files.remove(passes.cache.folder)
            return count / seconds(job)

        def encoding() -> None:
            found = files.load(common.DETECTIONS, Detections)
            encode(encoders, data, found, passes, common.FEATURES)

        for label, job in {
            "detect with DETR alone": partial(detect, detector, passes, common.DETECTIONS),
            "detect with the box head": partial(detect, source, passes, common.DETECTIONS),
            "encode": encoding,
        }.items():
            report(f"{label}, photos a second", _rates(rate(job), rate(job)))

        save_network(_untrained(data, dist)[2], seen.read(), common.MODEL)
        shipped = random_models.rest_on(folders, SHIPPED, folder / "shipped")
        for label, model in {"shipped": shipped, "default": common.MODEL}.items():
            prediction(label, model, paths[:: max(len(paths) // 50, 1)], dist)


def prediction(label: str, folder: Path, paths: list[Path], dist: Distributed) -> None:
    """From a photo's file to its graph. With `top`, the objects need not be likely to count."""
    model = ovsgt.load(folder, device=dist.device)
    objects = statistics.mean(len(model.predict(path, top=20).objects) for path in 2 * paths)
    times = [1000 * seconds(partial(model.predict, path, top=20)) for path in 2 * paths]
    middle, slow = np.percentile(times, [50, 90])
    report(
        f"predict with the {label} model, {objects:.0f} objects",
        f"median {middle:.1f} ms, 90% within {slow:.1f} ms",
    )
