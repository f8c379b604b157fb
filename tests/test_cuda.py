"""The GPU path against the CPU's."""

import pytest
import torch

from ovsgt.model.folder import load_network
from ovsgt.runtime.distributed import Distributed
from tests.helpers import CPU, detector_params
from tests.test_detection import assert_same_boxes, find
from tests.test_training import evaluate, first_examples

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
GPU = Distributed(torch.device("cuda"))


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
