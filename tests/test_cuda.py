"""The GPU path against the CPU's."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch

from ovsgt.core.scenes import TEST
from ovsgt.data.photo_list import list_photos
from ovsgt.detection.joined import join
from ovsgt.detection.passes import Passes
from ovsgt.detection.run import detect
from ovsgt.detection.sources import load_source
from ovsgt.detection.store import Detections
from ovsgt.encoders.regions import load_encoders
from ovsgt.encoders.run import encode
from ovsgt.model.folder import load_network
from ovsgt.runtime import files
from ovsgt.runtime.cache import Cache
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.box_head import train_head
from tests import test_simulated_device as jobs
from tests.helpers import CPU, detector_params, head_params
from tests.test_detection import assert_same_boxes, find
from tests.test_training import evaluate, first_examples

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
GPU = Distributed(torch.device("cuda"))


@pytest.fixture(autouse=True)
def comparable(monkeypatch):
    """cuDNN's fp32 is TF32 by default, which reorders the near ties of random weights."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setenv("OVSGT_WORKERS", "2")


def passes_of(workspace, dist, folder):
    photos = list_photos(workspace.dataset.annotations, workspace.folder)
    return Passes(photos, workspace.folder, Cache(folder / dist.device.type), dist)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_model_trained_on_the_gpu_scores_alike_on_the_cpu(workspace, tmp_path, precision):
    network, history = workspace.train({"train.precision": precision, "train.epochs": 8}, GPU)
    assert history[-1]["loss"] < history[0]["loss"]
    workspace.save(network, tmp_path / "model")
    on_cpu = evaluate(workspace, load_network(tmp_path / "model", CPU.device))
    for task, result in evaluate(workspace, network, GPU).items():
        assert result.model["R@50"] == pytest.approx(on_cpu[task].model["R@50"], abs=3)


def test_a_step_never_waits_for_the_device(workspace):
    objective, example = first_examples(workspace, {}, dist=GPU)
    example = [part.to(GPU.device) for part in example]
    torch.cuda.set_sync_debug_mode("error")
    try:
        objective(*example)[0].sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert objective.network.transformer.project.weight.grad.any()


@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_the_detector_finds_the_same_boxes(tiny_detr, precision):
    expected = find(detector_params(tiny_detr))
    found = find(detector_params(tiny_detr, precision=precision), GPU.device)
    assert_same_boxes(found, expected.corners, expected.scores, tolerance=0.03)


def test_the_box_head_learns_the_same_weights(headed, tiny_dinov2, tmp_path):
    passes = passes_of(headed, GPU, tmp_path)
    head = train_head(headed.dataset.annotations, passes, head_params(tiny_dinov2), tmp_path)
    for name, weight in headed.head.weights.items():
        assert np.abs(head.weights[name] - weight).mean() < 1e-4, name


def test_joined_detection_finds_the_same_boxes(headed, tiny_detr, tmp_path):
    source = join(load_source(detector_params(tiny_detr), GPU.device), headed.head)
    detect(source, passes_of(headed, GPU, tmp_path), tmp_path / "detections.h5")
    found, expected = (
        files.load(folder / "detections.h5", Detections) for folder in (tmp_path, headed.folder)
    )
    np.testing.assert_array_equal(found.offsets, expected.offsets)
    for path in expected.paths:
        ours, theirs = found.take([path]), expected.take([path])
        assert_same_boxes((ours.corners, ours.scores), theirs.corners, theirs.scores, 1e-3)


@pytest.mark.parametrize(("precision", "least"), [("fp32", 0.999), ("auto", 0.97)])
def test_the_masked_encoders_give_the_same_features(headed, tmp_path, precision, least):
    network = load_network(headed.folder / "model", CPU.device)
    chosen = [(card.kind, replace(card, precision=precision)) for card in network.card.encoders]
    assert [kind for kind, _ in chosen] == ["dinov2_masked", "clip_masked"]
    found = files.load(headed.folder / "detections.h5", Detections)
    inputs = headed.dataset.annotations, found, passes_of(headed, GPU, tmp_path)
    encode(load_encoders(chosen, GPU.device), *inputs, tmp_path / "features.h5")
    ours, theirs = (
        network.visual(torch.from_numpy(h5py.File(folder / "features.h5")["rows"][:]))
        for folder in (tmp_path, headed.folder)
    )
    assert torch.cosine_similarity(ours, theirs).mean() > least


def test_names_context_and_relations_are_learnt_alike(headed, monkeypatch):
    monkeypatch.setattr("ovsgt.model.reader.DROPOUT", 0)  # Each device draws its own numbers.
    overrides = {"model.dropout": 0, "naming.context_epochs": 4, "train.epochs": 4}
    (ours, history), (theirs, expected) = (headed.train(overrides, dist) for dist in (GPU, CPU))
    batch = headed.dataset.nodes(headed.dataset.annotations.photographed(TEST)).batch()
    with torch.no_grad():
        beliefs = ours.name(batch.to(GPU.device), detected=False).cpu()
        torch.testing.assert_close(beliefs, theirs.name(batch, detected=False), atol=0.02, rtol=0)
    losses = ([epoch["loss"] for epoch in epochs] for epochs in (history, expected))
    np.testing.assert_allclose(*losses, rtol=0.02)


@pytest.mark.parametrize(
    "job", [jobs.detection, jobs.embedding, jobs.finetuning, jobs.evaluation, jobs.prediction]
)
def test_the_gpu_gives_what_the_cpu_does(headed, tmp_path, job):
    found, expected = (jobs.on(name, job, headed, tmp_path) for name in ("cuda", "cpu"))
    np.testing.assert_allclose(found, expected, rtol=0.02, atol=1e-4)
