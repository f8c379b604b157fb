import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from benchmarks import generate
from ovsgt.core.params import parse
from ovsgt.data import seen
from ovsgt.data.photo_list import list_photos
from ovsgt.data.prepare import DataParams, prepare
from ovsgt.detection.joined import join
from ovsgt.detection.passes import Passes
from ovsgt.detection.run import detect
from ovsgt.detection.source import DetectorParams
from ovsgt.detection.sources import load_source
from ovsgt.detection.store import NO_HEAD, Detections, TrainedHead
from ovsgt.encoders.regions import EncodeParams, load_encoders
from ovsgt.encoders.run import encode, share_passes
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.evaluation.run import EvaluateParams, Evaluator
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.build import build_graphs
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.graphs.structure import GraphParams
from ovsgt.model.folder import save_network
from ovsgt.runtime import files
from ovsgt.runtime.cache import Cache
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.box_head import BoxHeadParams, train_head
from ovsgt.training.run import Recipe, train

REPOSITORY = Path(__file__).parents[1]
DEMO = REPOSITORY / "data" / "demo"
SHARED = REPOSITORY.parent / "shared"
CPU = Distributed(torch.device("cpu"))
SMALL = {"model.width": 16, "model.heads": 2, "train.epochs": 2, "train.batch_size": 8}
SMALL |= {
    "naming.width": 32,
    "naming.epochs": 1,
    "naming.min_steps": 30,
    "naming.learning_rate": 0.01,
}
SMALL |= {"box_head.short_side": 70, "box_head.precision": "fp32", "box_head.width": 16}
SMALL |= {"box_head.grid": 6, "box_head.epochs": 1, "box_head.min_steps": 0}
SMALL |= {"naming.context_epochs": 1, "train.precision": "fp32", "detector.precision": "fp32"}

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference data is not at hand")


def settings(overrides=None):
    """params.yaml with dotted overrides."""
    values = yaml.safe_load((REPOSITORY / "params.yaml").read_text())
    for name, value in (overrides or {}).items():
        section, key = name.split(".")
        values[section][key] = value
    return values


def section(cls, name, **changes):
    return parse(cls, settings()[name] | changes, name)


def recipe(overrides=None):
    values = settings(SMALL | (overrides or {}))
    return parse(Recipe, {name: values[name] for name in Recipe.__annotations__}, "params")


def read(root, **changes):
    return prepare(section(DataParams, "data", root=str(root), **changes))[0]


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def cores(split):
    records = read_lines(DEMO / f"{split}.jsonl")
    return [r | {"objects": r["objects"][:6], "relations": r["relations"][:5]} for r in records]


def small_demo(root, edit=lambda split, record: None, sizes=(21, 5, 7)):
    """The plain cores of the demo's first scenes. `edit` may change each record."""
    (root / "images").mkdir(parents=True)
    for split, size in zip(("train", "val", "test"), sizes, strict=True):
        records = cores(split)[:size]
        for record in records:
            shutil.copy(DEMO / "images" / record["image"], root / "images")
            edit(split, record)
        write_lines(root / f"{split}.jsonl", records)
    return root


def random_embeddings(words, width=24):
    rows = np.array([np.random.default_rng(list(w.encode())).normal(size=width) for w in words])
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def detector_params(model, **changes):
    small = {"short_side": 96, "precision": "fp32"}
    return section(DetectorParams, "detector", **small | changes, model=str(model))


def head_params(model, **changes):
    return parse(
        BoxHeadParams,
        settings(SMALL)["box_head"] | {"model": str(model), "seed": 0} | changes,
        "box_head",
    )


def look(
    root, detector, encoders=("detr",), out=None, dist=CPU, shared=True, head=None, side=64, **data
):
    """What the pipeline does with the frozen models. The cache lies beside the outputs."""
    annotations, out = read(root, **data), out or root
    passes = Passes(list_photos(annotations, root), root, Cache(out / "cache"), dist)
    params = EncodeParams(encoders=list(encoders), short_side=side, precision="fp32")
    trained = train_head(annotations, passes, head, out / "head") if head else NO_HEAD
    files.remove(out / "head")
    trained.save(out / "box_head.h5")
    source = join(load_source(detector, dist.device), trained)
    loaded = load_encoders(
        params.backbones(detector=detector, box_head=head), dist.device, source.backbone
    )
    if shared:
        share_passes(source, loaded, annotations, passes)
    detect(source, passes, out / "detections.h5")
    found = files.load(out / "detections.h5", Detections)
    encode(loaded, annotations, found, passes, out / "features.h5")
    return out


def count_calls(monkeypatch, cls, name):
    method, calls = getattr(cls, name), []
    monkeypatch.setattr(cls, name, lambda *arguments: calls.append(arguments) or method(*arguments))
    return calls


@dataclass
class Workspace:
    """A data set taken through `graphs`, with generated detections and embeddings."""

    dataset: GraphDataset
    text: TextEmbeddings
    folder: Path
    head: TrainedHead = NO_HEAD

    @classmethod
    def build(cls, root, frozen=None, graph=None, **data):
        """`frozen` is a folder whose detections and features take the generated ones' place."""
        annotations = read(root, **data)
        files.save(root / "annotations.h5", annotations)
        files.save(root / "photos.h5", list_photos(annotations, root))
        if not frozen:
            generate.frozen_outputs(annotations, root, queries=12)
        elif frozen != root:
            for name in "detections.h5", "features.h5":
                shutil.copy(frozen / name, root)
        found = files.load(root / "detections.h5", Detections)
        params = section(GraphParams, "graph", **(graph or {}))
        files.save(root / "graphs.h5", build_graphs(annotations, found, params))
        text = TextEmbeddings(
            names=random_embeddings(annotations.names),
            predicates=random_embeddings(annotations.predicates),
            provenance=settings()["text"] | {"revision": "0"},
        )
        head = TrainedHead.load(frozen / "box_head.h5") if frozen else NO_HEAD
        return cls(GraphDataset(root), text, root, head)

    def fit(self, overrides=None, dist=CPU, keep=False, namers=None):
        scratch = self.folder / "scratch"
        if not keep:
            files.remove(scratch)
        return train(
            self.dataset,
            self.text,
            self.head,
            recipe(overrides),
            dist=dist,
            scratch=scratch,
            namers=namers,
        )

    def train(self, *arguments, **options):
        trained = self.fit(*arguments, **options)
        return trained.network, trained.history

    def save(self, network, folder):
        marks = self.dataset.marks[self.dataset.annotations.split(0)]
        save_network(network, seen.merge(marks), folder)
        return folder

    def evaluator(self, network, dist=CPU, trained_on=None, **changes):
        params = section(EvaluateParams, "evaluate", **changes)
        marks = seen.read() if trained_on is None else trained_on
        return Evaluator(self.dataset, self.text, network, marks, params, dist)


def random_boxes(random, count):
    return np.sort(random.uniform(0, 100, (count, 2, 2)), axis=1).reshape(-1, 4).astype(np.float32)


def batch_of(graphs, features=None, **params):
    """A batch from lists of boxes in 100 × 100 images."""
    offsets = np.cumsum([0, *map(len, graphs)])
    boxes, sizes = np.concatenate(graphs), np.full((len(graphs), 2), 100)
    has_features = np.full(len(graphs), features is not None)
    if features is None:
        features = np.empty((0, 1024 + generate.CLASSES), np.uint8)
    fields = {"offsets": offsets, "boxes": boxes, "sizes": sizes, "features": features}
    fields |= {"has_features": has_features, "confidence": np.ones(len(boxes), np.float32)}
    return Nodes.join(section(GraphParams, "graph", **params), **fields).batch()


def same_weights(a, b):
    a, b = a.state_dict(), b.state_dict()
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)
