"""Each part of the product, on a device as strict as a GPU, against its result on the CPU."""

from unittest import mock

import h5py
import numpy as np
import pytest
import torch

import ovsgt
from ovsgt.core.scenes import TEST
from ovsgt.data.photos import read_photo
from ovsgt.detection.joined import join
from ovsgt.detection.passes import PhotoPass
from ovsgt.detection.sources import load_source
from ovsgt.detection.store import Detections
from ovsgt.encoders.text import TextEncoder, TextParams
from ovsgt.graphs.batch import Batch
from ovsgt.model.folder import load_network
from ovsgt.runtime import files
from ovsgt.runtime.device import choose_device
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.finetuning import FinetuneParams, finetune
from tests import simulated, tiny
from tests.helpers import detector_params, head_params, look, read, section

SMALL = {"short_side": 64, "precision": "fp32"}


def detection(space, dist, out):
    params = detector_params(space.dataset.source["model"], **SMALL)
    encoders = (
        "detr",
        f"dinov2:{tiny.dinov2(out / 'dinov2')}",
        f"clip:{space.text.provenance['model']}",
        "dinov2_masked",
    )
    look(space.folder, params, encoders, out, dist, head=head_params(out / "dinov2"))
    with h5py.File(out / "features.h5") as file:
        return [
            *files.load(out / "detections.h5", Detections).scores,
            *file["rows"][:].mean(axis=1),
        ]


def embedding(space, dist, out):
    params = section(TextParams, "text", model=space.text.provenance["model"])
    return TextEncoder(params, dist.device)(["on", "riding"], ["a {}"])


def training(space, dist, out):
    network, history = space.train({"train.epochs": 1, "model.dropout": 0, "naming.width": 0}, dist)
    space.save(network, out / "model")
    return history[0]["loss"]


def finetuning(space, dist, out):
    model = space.dataset.source["model"]
    params = section(FinetuneParams, "finetune", model=model, epochs=1, batch_size=11, **SMALL)
    fit = finetune(
        read(space.folder),
        space.dataset.marks,
        space.folder,
        params,
        out / "new",
        dist=dist,
        scratch=out,
    )
    return fit.history[0]["loss"]


def evaluation(space, dist, out):
    network = load_network(space.folder / "model", dist.device)
    results = space.evaluator(network, dist).split(TEST)
    return [results[task].model["R@50"] for task in ("predcls", "sgcls", "sgdet")]


def prediction(space, dist, out):
    with mock.patch("platformdirs.user_cache_path", out.joinpath):
        model = ovsgt.load(space.folder / "model", device=dist.device, precision="fp32")
        photo = space.folder / "images" / "test-000.png"
        given = {"boxes": [[0, 0, 90, 90], [50, 50, 200, 200]], "labels": ["yak", None]}
        graphs = [
            model.predict(photo, min_score=0),
            model.predict(photo, predicates=["on", "admiring"], top=5),
            model.predict(photo, min_score=0, **given),
            model.predict(photo, objects=["ball", "yak"], top=5),
        ]
    return [relation.score for graph in graphs for relation in graph.relations]


def waits(space, dist, out):
    """For one photo, of a detector and of the box head that is joined to it."""
    params = detector_params(space.dataset.source["model"], **SMALL)
    source, counts = join(load_source(params, dist.device), space.head), []
    photo = PhotoPass(lambda: read_photo(space.folder / "images" / "test-000.png"))
    for part in source.parts:
        photo.through(part.backbone)
        simulated.READS.clear()
        part(photo)
        counts.append(len(simulated.READS))
    return counts


def on(name, job, space, out):
    return job(space, Distributed(choose_device(name)), out / name)


def forgetful(space, dist, out):
    with mock.patch.object(Batch, "to", lambda batch, *_, **__: batch):
        evaluation(space, dist, out)


def attempt(code):
    exec(code, {"torch": torch, "np": np, "x": torch.ones(2, device=simulated.NAME)})


@pytest.fixture(scope="module")
def elsewhere():
    with simulated.process() as process:
        yield lambda *call: process.submit(*call).result()


@pytest.mark.parametrize(
    "job", [detection, embedding, training, finetuning, evaluation, prediction]
)
def test_the_device_gives_what_the_cpu_does(elsewhere, headed, tmp_path, job):
    found = elsewhere(on, simulated.NAME, job, headed, tmp_path)
    np.testing.assert_allclose(found, on("cpu", job, headed, tmp_path), rtol=0.02, atol=1e-4)


def test_the_host_waits_once_for_each_source_s_boxes(elsewhere, headed, tmp_path):
    assert elsewhere(on, simulated.NAME, waits, headed, tmp_path) == [1, 2]


def test_a_removed_move_to_the_device_is_caught(elsewhere, trained, tmp_path):
    with pytest.raises(RuntimeError, match="same device"):
        elsewhere(on, simulated.NAME, forgetful, trained, tmp_path)


@pytest.mark.parametrize(
    ("allowed", "refused", "message"),
    [
        ("x + torch.tensor(1)", "x + torch.ones(1)", "same device"),
        ("x[torch.tensor([0])]", "torch.ones(2)[x.long()]", "same device"),
        ("x[[0, 1]] = x + 1", "x[[0, 1]] = torch.ones(2)", "same device"),
        ("torch.ones(2).copy_(x)", "torch.tensor(1.0).add_(x[0])", "same device"),
        ("np.asarray(x.cpu())", "np.asarray(x)", "to numpy"),
        ("x.cpu().double()", "x.double()", "float64"),
    ],
)
def test_the_device_is_as_strict_as_a_gpu(elsewhere, allowed, refused, message):
    elsewhere(attempt, allowed)
    with pytest.raises((RuntimeError, TypeError), match=message):
        elsewhere(attempt, refused)
