"""`python -m benchmarks --help`. Run one benchmark at a time, on an otherwise idle machine."""

import json
import runpy
import secrets
import shutil
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks import generate, plain_metrics
from benchmarks.harness import Timing, configure, python, report, seconds, temporary_project
from ovsgt.core.scenes import Annotations
from ovsgt.data.formats import jsonl
from ovsgt.data.formats.records import to_records
from ovsgt.data.photos import SUFFIXES
from ovsgt.evaluation.metrics import first_hits, recalls
from ovsgt.runtime import files

app = typer.Typer(add_completion=False, rich_markup_mode=None, no_args_is_help=True)


def _some_photos(folder: Path, count: int) -> list[Path]:
    photos = sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
    return photos[:: max(len(photos) // count, 1)][:count]


def _each(job: Callable[[Any], object], items: list[Any]) -> float:
    """Milliseconds an item, once warm."""
    job(items[0])
    return 1000 * seconds(lambda: list(map(job, items))) / len(items)


def _generated_detections(folder: Path, queries: int = 100) -> None:
    annotations = files.load(folder / "data/annotations.h5", Annotations)
    generate.frozen_outputs(annotations, folder / "data", queries)


def _frozen_stages(folder: Path) -> Timing:
    runs = [python(folder, f"stages.{stage}") for stage in ("share_passes", "detect", "encode")]
    return Timing(sum(run.seconds for run in runs), max(run.gigabytes for run in runs), "")


@app.command()
def detect(photos: Path, count: int = 60) -> None:
    """`detect` and `encode` with DETR alone on real PHOTOS, beside transformers' defaults."""
    with temporary_project({"box_head.enabled": False, "encode.encoders": ["detr"]}) as folder:
        (images := folder / "root/images").mkdir(parents=True)
        objects = [{"label": "thing", "box": [n, n, 90 + n, 90 + n]} for n in range(12)]
        graph = {"objects": objects, "relations": [{"subject": 0, "predicate": "on", "object": 1}]}
        names = [Path(shutil.copy(path, images)).name for path in _some_photos(photos, count)]
        (folder / "root/graphs.jsonl").write_text(
            "\n".join(json.dumps({"image": n} | graph) for n in names)
        )
        python(folder, "stages.prepare")
        python(folder, "stages.box_head")
        report(
            f"plain, {len(names)} photos",
            plain := python(folder, "benchmarks.plain_detect", images),
        )
        equal = {"detector.short_side": 800, "detector.precision": "fp32"}
        for label, overrides in ("ours, defaults", {}), ("ours, equal size and precision", equal):
            configure(folder, overrides)
            ours = _frozen_stages(folder)
            report(label, f"{ours}, {plain.seconds / ours.seconds:.1f}×")
        report("ours, with every photo in the cache", _frozen_stages(folder))


@app.command()
def train(images: int = 1500, compiled: bool = False) -> None:
    """A training epoch on generated graphs, beside the same model written plainly on PyG."""
    for boxes in 7, 35:
        with temporary_project({}) as folder:
            generate.vg150(folder / "root", images * (3 if boxes == 7 else 1), boxes)
            python(folder, "stages.prepare")
            _generated_detections(folder, queries=0)
            generate.text(folder / "data/text.h5")
            for k in 5, None:
                configure(folder, {"graph.k": k, "train.compile": compiled})
                python(folder, "stages.graphs")
                speeds = json.loads(python(folder, "benchmarks.epoch").output)
                figures = (
                    f"{name} {s:.0f} ({s / speeds['plain']:.1f}×)" for name, s in speeds.items()
                )
                report(f"{boxes} objects, k = {k}: images a second", ", ".join(figures))


@app.command()
def metrics(images: int = generate.VG_RELATED_TEST) -> None:
    """Metrics from 300 ranked triplets an image beside a NumPy loop, and `ovsgt score`."""
    for size in 50, images:
        truth, ranked = generate.rankings(size)
        ours = min(
            timeit.repeat(
                lambda t=truth, r=ranked: recalls(t, first_hits(t, r)), number=1, repeat=3
            )
        )
        start = time.perf_counter()
        expected = plain_metrics.recalls(truth, ranked)
        plain = time.perf_counter() - start
        found = recalls(truth, first_hits(truth, ranked))
        assert all(abs(found[name] - value) < 1e-6 for name, value in expected.items())
        report(f"{size} images", f"ours {ours:.3f} s, plain {plain:.3f} s, {plain / ours:.1f}×")
        with tempfile.TemporaryDirectory() as name:
            scores = np.linspace(1, 0, len(ranked.relations))
            Path(name, "t").write_bytes(jsonl.encode(to_records(truth)))
            Path(name, "p").write_bytes(jsonl.encode(to_records(ranked, scores)))
            report(
                "  ovsgt score",
                python(Path(name), "ovsgt", "score", "--truth=t", "--predictions=p"),
            )


@app.command()
def scale(share: float = 0.1, plain: bool = True) -> None:
    """The stages that read no photo, on a share of a generated VG150, which takes 13 GB of disk."""
    once = dict.fromkeys(["train.epochs", "naming.epochs", "naming.context_epochs"], 1)
    with temporary_project(once) as folder:
        generate.vg150(folder / "root", round(share * generate.VG_IMAGES))
        report("prepare", python(folder, "stages.prepare"))
        _generated_detections(folder)
        report("features.h5", f"{(folder / 'data/features.h5').stat().st_size / 1e9:.1f} GB")
        report("graphs", ours := python(folder, "stages.graphs"))
        if plain:
            loop = python(folder, "benchmarks.plain_graphs")
            report("graphs, as a NumPy loop", f"{loop}, {loop.seconds / ours.seconds:.1f}×")
        for stage in "embed", "train", "evaluate":
            report(stage, python(folder, f"stages.{stage}"))


@app.command()
def predict(photos: Path, count: int = 20, trained: Path | None = None) -> None:
    """Prediction on real PHOTOS, beside transformers' DETR alone; and the command's start.

    With the shipped model, unless a `trained` folder is named.
    """
    import ovsgt
    from benchmarks.plain_detect import PlainDetector
    from ovsgt.data.photos import read_photo
    from ovsgt.prediction.model import Request

    paths, model = _some_photos(photos, count), ovsgt.load(trained)
    command = "ovsgt", "predict", *([f"--model={trained.resolve()}"] if trained else [])

    plain, ours = _each(PlainDetector(), paths), _each(model.predict, paths)
    report("transformers' DETR alone", f"{plain:.0f} ms")
    report("model.predict", f"{ours:.0f} ms, {plain / ours:.1f}×")
    report("… as one list", f"{1000 * seconds(partial(model.predict, paths)) / len(paths):.0f} ms")
    ask = partial(model.ask, subject="person", predicate="wearing", object="hat")
    report("model.ask", f"{_each(ask, paths):.0f} ms")
    images = list(map(read_photo, paths))
    detector = _each(lambda image: model.frozen.detect(image, None), images)
    report("our detector and encoder", f"{detector:.0f} ms")
    found = {id(image): model.frozen.detect(image, None) for image in images}
    model.frozen.detect = lambda image, _: found[id(image)]
    # The time does not depend on what the embeddings hold, so they are generated.
    model.vocabulary.words.embed = lambda words, _: list(
        generate.directions(len(words), model.card.text_width)
    )
    many = (*model.predicates, *(f"phrase {n}" for n in range(5000 - len(model.predicates))))
    for label, request in ("shipped words", Request()), ("5,000 words", Request(predicates=many)):
        after = _each(lambda image, r=request: model.graph("", image, None, r), images)
        report(f"after the detector, {label}", f"{after:.0f} ms, {after / detector:.0%} of it")
    with tempfile.TemporaryDirectory() as name:
        folder, paths = Path(name), [path.resolve() for path in paths]
        report("ovsgt --help", f"{python(folder, 'ovsgt', '--help').seconds:.2f} s")
        report("ovsgt predict, one photo", python(folder, *command, paths[0]))
        words = ", ".join(f"phrase {secrets.token_hex(3)}" for _ in range(12))
        report(
            "… with 12 new words",
            python(folder, *command, paths[0], f"--predicates={words}"),
        )
        for label in f"{len(paths)} photos with --out", "the same again":
            report(f"ovsgt predict, {label}", python(folder, *command, *paths, "--out=out"))


@app.command()
def exported(folder: Path, photos: Path, count: int = 20) -> None:
    """The FOLDER of `ovsgt export` on real PHOTOS, beside transformers' DETR alone."""
    from benchmarks.plain_detect import PlainDetector

    paths = [path.resolve() for path in _some_photos(photos, count)]
    report("one photo from cold", python(folder, "predict", paths[0]))
    plain = _each(PlainDetector(), paths)
    ours = _each(runpy.run_path(str(folder / "predict.py"))["predict"], paths)
    report("warm", f"{ours:.0f} ms, {plain / ours:.1f}× as fast as DETR's {plain:.0f} ms")


@app.command()
def video(photos: Path, count: int = 10, frames: int = 8) -> None:
    """How long relations last in slow pans over COUNT real PHOTOS, with a cut between each two."""
    from benchmarks import pans

    pans.measure(_some_photos(photos, count), frames)


@app.command()
def jobs(count: int = 10000) -> None:
    """Box files, Label Studio's files and the page, for COUNT generated photos."""
    from benchmarks.jobs import measure

    measure(count)


@app.command()
def gpu(photos: Path, count: int = 1000, images: int = 8000) -> None:
    """The default pipeline's rates on COUNT of the PHOTOS and on generated IMAGES.

    The frozen models have random weights. With OVSGT_DEVICE=cpu it runs without a GPU, slowly.
    """
    from benchmarks import random_models, rates
    from ovsgt.runtime.device import default_device
    from ovsgt.runtime.distributed import Distributed

    (dist := Distributed(default_device())).announce("auto")
    paths = _some_photos(photos.resolve(), count)
    rates.graphs(images, dist)
    with tempfile.TemporaryDirectory() as name:
        rates.photos(paths, count, random_models.write(Path(name)), dist)


app()
