import pickle

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from ovsgt.core.errors import InputError
from ovsgt.data import seen
from ovsgt.data.photo_list import list_photos
from ovsgt.detection.detr import Detr, load_detector
from ovsgt.detection.store import Detections
from ovsgt.encoders.store import Features
from ovsgt.runtime import files
from ovsgt.training import finetuning
from ovsgt.training.finetuning import FinetuneParams, PhotoExamples, with_names
from tests import tiny
from tests.helpers import CPU, detector_params, look, read, same_weights, section, small_demo

FAMILIES = ["detr", "conditional_detr", "deformable_detr", "rt_detr"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return small_demo(tmp_path_factory.mktemp("demo"), sizes=(5, 2, 2))


def marks(data, root):
    return seen.marks(data, list_photos(data, root).digests_of(data))


def finetune(data, root, *arguments, **options):
    return finetuning.finetune(data, marks(data, root), root, *arguments, **options)


def settings(model, **changes):
    small = {"model": str(model), "short_side": 64, "batch_size": 3, "precision": "fp32"}
    return section(FinetuneParams, "finetune", **small | {"learning_rate": 0.002} | changes)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_learns_and_gives_a_folder_that_detects(root, tmp_path, family):
    data, out = read(root), tmp_path / "out"
    params = settings(tiny.detector(tmp_path / "start", family), epochs=8)
    history, _ = finetune(data, root, params, out, dist=CPU, scratch=tmp_path)
    assert history[-1]["loss"] < 0.95 * history[0]["loss"]
    look(root, detector_params(out, short_side=64), out=tmp_path)
    names = [data.names[n] for n in np.unique(data.take(data.split(0)).labels)]
    assert files.load(tmp_path / "detections.h5", Detections).source["classes"] == names
    (encoder,) = files.load(tmp_path / "features.h5", Features).encoders
    assert encoder["storage"][1]["width"] == len(names)
    assert seen.among(marks(data, root), seen.read(out)).tolist() == (data.splits == 0).tolist()


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_known_classes_keep_their_weights_whatever_their_new_place(tmp_path, family):
    folder = str(tiny.detector(tmp_path, family))
    pixels = torch.rand(1, 3, 96, 96)
    old = load_detector(folder)(pixel_values=pixels).logits
    new = with_names(folder, ["kite", "dining table", "person"])(pixel_values=pixels).logits
    assert torch.allclose(new, old[..., [1, 2, 0, 3][: old.shape[-1]]], atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES[1:])
@torch.no_grad()
def test_a_new_class_of_a_sigmoid_detector_starts_unlikely(tmp_path, family):
    model = with_names(str(tiny.detector(tmp_path, family)), ["kite", "yak"])
    chances = model(pixel_values=torch.rand(1, 3, 96, 96)).logits[..., 1].sigmoid()
    assert chances.mean().item() == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize("heads", ["copies", "refined", "two-stage"])
@torch.no_grad()
def test_a_deformable_detr_may_store_a_class_head_for_each_layer(tmp_path, heads):
    options = {"with_box_refine": heads != "copies", "two_stage": heads == "two-stage"}
    folder = tiny.detector(tmp_path / "a", "deformable_detr", two_stage_num_proposals=12, **options)
    weights = {name: w.clone() for name, w in load_detector(str(folder)).state_dict().items()}
    for name, weight in weights.items():
        if heads != "copies" and "class_embed" in name:
            torch.manual_seed(int(name.split(".")[-2]))
            weight.normal_()
    save_file(weights, folder / "model.safetensors")
    pixels = torch.rand(1, 3, 96, 96)
    old = load_detector(str(folder))(pixel_values=pixels).logits
    with_names(str(folder), ["kite", "yak", "zebra", "person"]).save_pretrained(tmp_path / "b")
    new = load_detector(str(tmp_path / "b"))(pixel_values=pixels).logits
    torch.testing.assert_close(new[..., [3, 0]], old[..., :2])


@pytest.mark.parametrize("family", FAMILIES)
def test_an_overflow_gives_the_loop_a_step_to_skip_and_leaves_no_trace(root, tmp_path, family):
    params, data = settings(tiny.detector(tmp_path, family)), read(root)
    detr = Detr(params, CPU.device)
    examples = PhotoExamples(data, root, detr, params, CPU)
    model = with_names(params.model, [data.names[n] for n in examples.names])
    objective = finetuning.DetectionObjective(model, detr, 1).train()
    detr._statistics[1] = 0
    loss, _ = objective(*examples[0])
    loss.backward()
    assert all(w.grad.isnan().all() for w in model.parameters() if w.requires_grad)
    assert all(buffer.isfinite().all() for buffer in model.buffers())


def test_examples_can_be_sent_to_a_spawned_worker(root, tiny_detr):
    params = settings(tiny_detr)
    examples = PhotoExamples(read(root), root, Detr(params, CPU.device), params, CPU)
    torch.testing.assert_close(pickle.loads(pickle.dumps(examples))[1], examples[1])


def test_a_mirrored_photo_has_mirrored_boxes(root, tiny_detr):
    def example(flip):
        params = settings(tiny_detr, flip=flip)
        examples = PhotoExamples(read(root), root, Detr(params, CPU.device), params, CPU)
        return examples.example(np.array([0]), np.random.default_rng(0))

    (pixels, *_, boxes), (mirrored, *_, mirrored_boxes) = example(0), example(1)
    data = read(root)
    assert mirrored.equal(pixels.flip(2))
    assert boxes[0, 0] == pytest.approx(data.boxes[0, ::2].mean() / data.sizes[0, 0])
    assert torch.allclose(mirrored_boxes[:, 0], 1 - boxes[:, 0])
    assert mirrored_boxes[:, 1:].equal(boxes[:, 1:])


def test_an_interrupted_run_ends_with_the_same_weights(root, tiny_detr, tmp_path, monkeypatch):
    def run(name):
        out, params = tmp_path / name, settings(tiny_detr, epochs=3)
        finetune(read(root), root, params, out, dist=CPU, scratch=tmp_path / f"{name}-scratch")
        return load_detector(str(out))

    def interrupting(*arguments):
        if len(calls) == 1:
            calls.append("stop")
            raise KeyboardInterrupt
        calls.append("validate")
        return ceiling(*arguments)

    whole, calls, ceiling = run("whole"), [], finetuning.ceiling
    monkeypatch.setattr(finetuning, "ceiling", interrupting)
    with pytest.raises(KeyboardInterrupt):
        run("resumed")
    assert same_weights(run("resumed"), whole) and calls.count("validate") == 3


def test_a_frozen_backbone_stays_as_it_was(root, tiny_detr, tmp_path):
    params = settings(tiny_detr, epochs=1, backbone_rate=0)
    finetune(read(root), root, params, tmp_path / "out", dist=CPU, scratch=tmp_path)
    before, after = (load_detector(str(path)).model for path in (tiny_detr, tmp_path / "out"))
    assert same_weights(before.backbone, after.backbone)
    assert not same_weights(before.decoder, after.decoder)


def test_data_without_photos_is_refused(tiny_detr, tmp_path):
    root = small_demo(tmp_path)
    for photo in root.glob("images/train-*"):
        photo.unlink()
    data = read(root, missing_photos="allow")
    with pytest.raises(InputError, match="needs photos"):
        finetune(data, root, settings(tiny_detr), root / "out", dist=CPU, scratch=root)
