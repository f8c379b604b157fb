"""The box head: what it learns from, how it joins the detector, and how it travels."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import ovsgt
from ovsgt.core.boxes import iou
from ovsgt.core.scenes import TEST
from ovsgt.data.photo_list import list_photos
from ovsgt.data.photos import read_photo
from ovsgt.detection.head import BoxHead
from ovsgt.detection.joined import JoinedSource
from ovsgt.detection.passes import Passes, PhotoPass
from ovsgt.detection.source import FoundBoxes
from ovsgt.detection.sources import load_source
from ovsgt.detection.store import NO_HEAD, Detections
from ovsgt.evaluation.ceilings import reachable
from ovsgt.runtime import files
from ovsgt.runtime.backbone import Backbone
from ovsgt.runtime.cache import Cache
from ovsgt.training import loop
from ovsgt.training.box_head import BoxExamples, train_head
from tests import tiny
from tests.helpers import CPU, count_calls, detector_params, head_params, look, read, small_demo


def passes_of(root, data, cache="cache"):
    return Passes(list_photos(data, root), root, Cache(root / cache), CPU)


def learn(root, params, cache="cache", **changes):
    data = read(root, **changes)
    return train_head(data, passes_of(root, data, cache), params, root / f"scratch-{cache}")


def same(a, b):
    return all(np.array_equal(a.weights[name], b.weights[name]) for name in a.weights)


def test_on_the_real_dinov2_it_finds_what_the_detector_cannot(tmp_path, tiny_detr):
    root, ceilings = small_demo(tmp_path, sizes=(12, 1, 5)), []
    sizes = {"short_side": 224, "width": 32, "grid": 20, "min_steps": 200, "learning_rate": 0.005}
    for head in None, head_params("facebook/dinov2-small", **sizes):
        look(root, detector_params(tiny_detr), head=head)
        data = read(root)
        images = data.split(TEST)
        found = files.load(root / "detections.h5", Detections).take(
            [data.photos[i] for i in images]
        )
        boxes = found.boxes(data.sizes[images])
        ceilings.append(reachable(data.take(images), boxes, found.offsets).mean())
    assert ceilings[0] < 0.1 and ceilings[1] > 0.6


@pytest.mark.parametrize("flip", [0, 0.5])
def test_a_head_that_knows_mirrors_finds_the_same_things_in_a_mirrored_photo(tiny_dinov2, flip):
    torch.manual_seed(0)
    head, patches = BoxHead(head_params(tiny_dinov2, flip=flip), 8), torch.randn(8, 5, 7)
    (corners, logits), (theirs, their_logits) = map(head.propose, [(patches,), (patches.flip(2),)])
    mirrored = theirs[:, [2, 1, 0, 3]] * torch.tensor([-1, 1, -1, 1]) + torch.tensor([1, 0, 1, 0])
    rows = torch.column_stack([corners, logits]), torch.column_stack([mirrored, their_logits])
    gaps = torch.cdist(*rows, p=1).amin(dim=1)
    assert (gaps.max() < 1e-5) == (flip > 0)


def test_a_window_moves_patches_and_boxes_alike(tmp_path, tiny_dinov2):
    """Each patch holds its own place, so the cell at a box's centre must hold that box's."""
    data, params = read(small_demo(tmp_path)), head_params(tiny_dinov2, grid=200, width=2, crop=0.3)
    examples = BoxExamples(data, passes_of(tmp_path, data), params)
    _, windows, boxes, real = examples.example(np.arange(12), np.random.default_rng(0))
    assert {*(windows[:, 0] > windows[:, 2]).tolist()} == {True, False}
    head = BoxHead(params, 2)
    head.project = torch.nn.Identity()
    xs, ys = ((torch.arange(n) + 0.5) / n for n in (40, 30))
    places = torch.stack(torch.meshgrid(xs, ys, indexing="xy"))
    whole = real & ((boxes > 0) & (boxes < 1)).all(dim=2)
    assert 30 < whole.sum() < real.sum()
    for image, box in whole.nonzero().tolist():
        x, y = (boxes[image, box].view(2, 2).mean(dim=0) * 200).long()
        true = examples.corners[data.box_offsets[image] + box].reshape(2, 2).mean(axis=0)
        assert head._resample((places,), windows[image])[y, x].tolist() == pytest.approx(
            true, abs=0.005
        )


def test_only_the_training_boxes_and_the_seed_decide_the_head(tmp_path, tiny_dinov2):
    def others(split, record):
        record["objects"][0]["label"] = "oak"
        record["objects"][0]["box"][0] += 9 * (split != "train")

    def moved(split, record):
        record["objects"][0]["box"][0] += 9

    params, root = head_params(tiny_dinov2), small_demo(tmp_path / "plain")
    plain = learn(root, params)
    assert same(plain, learn(small_demo(tmp_path / "others", others), params))
    assert not same(plain, learn(small_demo(tmp_path / "moved", moved), params))
    files.remove(root / "scratch-cache")
    assert not same(plain, learn(root, head_params(tiny_dinov2, seed=1)))


def test_a_cache_too_small_for_the_patches_costs_time_alone(tmp_path, tiny_dinov2, monkeypatch):
    root, params = small_demo(tmp_path), head_params(tiny_dinov2, epochs=2)
    passes = count_calls(monkeypatch, Backbone, "__call__")
    roomy = learn(root, params)
    assert len(passes) == 21
    monkeypatch.setenv("OVSGT_CACHE_GB", str(5 * 10.5 * (5 * 7 * 2 * 16 * 2) / 1e9))  # Ten photos.
    assert same(roomy, learn(root, params, "small"))
    assert 21 + 21 + 11 <= len(passes) < 21 + 42


def test_an_interrupted_head_goes_on_to_the_same_weights(tmp_path, tiny_dinov2, monkeypatch):
    root, params = small_demo(tmp_path), head_params(tiny_dinov2, epochs=2)
    whole, backward, steps = learn(root, params, "whole"), loop.backward, []

    def failing(*arguments):
        steps.append(None)
        if len(steps) == 9:
            raise KeyboardInterrupt
        return backward(*arguments)

    monkeypatch.setattr(loop, "backward", failing)
    with pytest.raises(KeyboardInterrupt):
        learn(root, params)
    assert same(whole, learn(root, params)) and len(steps) == 9 + 6


def test_there_is_no_head_without_training_photos_or_when_disabled(tmp_path):
    root, absent = small_demo(tmp_path), "no/such-model"
    assert learn(root, head_params(absent, enabled=False)) is NO_HEAD
    assert learn(root, head_params(absent), photo_share=0) is NO_HEAD


@pytest.mark.parametrize("family", ["dinov2_with_registers", "dinov3_vit"])
def test_other_backbones_and_a_single_photo_will_do(tmp_path, tiny_detr, family):
    root, vit = small_demo(tmp_path / "data", sizes=(1, 1, 1)), tiny.dinov2(tmp_path, family)
    look(root, detector_params(tiny_detr), ["dinov2_masked"], head=head_params(vit))
    found = files.load(root / "detections.h5", Detections)
    assert (found.classes < 0).sum() > 3 * 20 and np.isfinite(found.corners).all()


def test_sure_detections_come_first_and_the_head_repeats_none(tiny_detr, tiny_dinov2):
    riders = np.float32([[0.1, 0.1, 0.5, 0.9], [0.12, 0.1, 0.5, 0.88], [0.6, 0.6, 0.7, 0.7]])
    params, detector = head_params(tiny_dinov2), load_source(detector_params(tiny_detr), CPU.device)
    source = JoinedSource(detector, BoxHead(params, 32), params, CPU.device)
    source.detector = lambda _: FoundBoxes(
        riders, np.float32([0.99, 0.9, 0.01]), np.int16([0, 0, 1])
    )
    own = torch.tensor([[0.1, 0.1, 0.5, 0.85], [0, 0, 1, 1], [0, 0, 1, 0.9]])
    source.find = lambda _: (own, torch.tensor([1, 0.5, 0.4]), torch.full([3], -1))
    corners, _, classes = source.look(SimpleNamespace(through=lambda _: None))
    assert corners[:3].tolist() == [*riders[:2].tolist(), [0, 0, 1, 1]]
    assert classes[:3].tolist() == [0, 0, -1] and iou(corners[3:, None], own, pixel=0).sum() < 0.1


def test_the_head_travels_in_the_model_folder_and_each_backbone_runs_once(
    headed, tmp_path, monkeypatch
):
    model = ovsgt.load(
        shutil.copytree(headed.folder / "model", tmp_path / "copy"), precision="fp32"
    )
    assert model.frozen.source.backbone.params.model.startswith(str(tmp_path))
    name = "images/test-000.png"
    stored = files.load(headed.folder / "detections.h5", Detections).take([name])
    found = model.frozen.source(PhotoPass(lambda: read_photo(headed.folder / name)))
    np.testing.assert_allclose(found.corners, stored.corners, atol=1e-6)
    assert (found.classes < 0).any()
    passes = count_calls(monkeypatch, Backbone, "__call__")
    assert len(model.predict(headed.folder / name, top=5).relations) == 5 and len(passes) == 3


def test_another_detector_replaces_the_head_too(headed, tiny_detr):
    model = ovsgt.load(headed.folder / "model", detector=tiny_detr)
    classes = model.frozen.detect(read_photo(headed.folder / "images/test-000.png"), None)[2]
    assert len(classes) and (classes >= 0).all()
