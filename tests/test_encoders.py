"""Region encoders, their storage, and the seams between boxes, features and relations."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

import ovsgt
from ovsgt.core.boxes import scale
from ovsgt.core.scenes import TEST
from ovsgt.data.formats.records import to_records
from ovsgt.detection.passes import PhotoPass
from ovsgt.encoders.pooling import pool, pool_masked
from ovsgt.encoders.regions import EncodeParams, load_encoders
from ovsgt.encoders.storage import Block, unpack
from ovsgt.encoders.text import TextEncoder, TextParams
from ovsgt.runtime.backbone import Backbone
from ovsgt.training.run import new_network
from tests import tiny
from tests.helpers import (
    CPU,
    DEMO,
    Workspace,
    cores,
    count_calls,
    detector_params,
    look,
    recipe,
    section,
    small_demo,
)


def test_pooling_averages_the_covered_cells():
    boxes = torch.tensor([[0, 0, 1, 1], [0.5, 0, 1, 0.5], [0.25, 0.5, 1, 1], [1, 1, 1, 1]])
    pooled = pool(torch.tensor([[[1.0, 2], [3, 6]]]), boxes)
    assert pooled[:, 0].tolist() == pytest.approx([3, 2, (3 + 2 * 6) / 3, 6])


def test_masked_pooling_leaves_out_what_goes_on_beyond_the_box():
    street, bus = torch.eye(2)
    scene = street.repeat(8, 8, 1)
    scene[3:5, 2:6] = bus
    scene, box = scene.permute(2, 0, 1), torch.tensor([[0.25, 0.25, 0.75, 0.75]])
    assert pool(scene, box).tolist() == [[0.5, 0.5]]
    assert pool_masked(scene, box)[0].tolist() == pytest.approx(bus.tolist(), abs=0.001)


def test_four_bits_keep_a_signed_vector_s_direction():
    values = 50 * torch.randn(5, 384, generator=torch.manual_seed(0))
    rows = (block := Block(kind="coarse", width=384)).pack(values)
    assert rows.shape == (5, 192)
    assert (unpack(rows, [block]) * F.normalize(values)).sum(dim=1).min() > 0.985


def test_each_kind_of_block_keeps_its_values():
    torch.manual_seed(0)
    values = torch.randn(5, 2048).relu(), 50 * torch.randn(5, 384), torch.rand(5, 3)
    kinds = zip(("halves", "signed", "fractions"), values, strict=True)
    blocks = [Block(kind=kind, width=part.shape[1]) for kind, part in kinds]
    rows = torch.cat([block.pack(part) for block, part in zip(blocks, values, strict=True)], dim=1)
    assert (rows.shape, rows.dtype) == ((5, 1024 + 384 + 3), torch.uint8)
    *directions, fractions = unpack(rows, blocks).split([1024, 1024, 384, 3], dim=1)
    for found, given in zip(directions, [*values[0].sqrt().chunk(2, 1), values[1]], strict=True):
        assert (found * F.normalize(given)).sum(dim=1).min() > 0.998
    torch.testing.assert_close(fractions, values[2], atol=0.002, rtol=0)


def vectors(entry, record, precision="fp32"):
    params = section(EncodeParams, "encode", encoders=[entry], precision=precision)
    (encoder,) = load_encoders(params.backbones(detector=detector_params("")), CPU.device)
    photo = Image.open(DEMO / "images" / record["image"]).convert("RGB")
    corners = np.float32([item["box"] for item in record["objects"]]) / scale(photo.size)
    return unpack(torch.tensor(encoder(PhotoPass(lambda: photo), corners)), encoder.storage)


def test_the_real_dinov2_sees_which_boxes_hold_the_same_thing():
    first, second = (vectors("dinov2", record, "auto") for record in cores("train")[:2])
    assert first.shape == (6, 3 * 384)
    assert (first[:3] @ second[:3].T).argmax(dim=1).tolist() == [0, 1, 2]  # Tree, table, person.


def test_the_real_siglip_s_regions_lie_in_its_text_space():
    regions = vectors("clip", cores("train")[0], "auto")[:3]
    text = TextEncoder(section(TextParams, "text"), CPU.device)
    names = torch.tensor(text(["tree", "table", "person"], ["a drawing of a {}"]))
    assert (regions @ names.T).argmax(dim=0).tolist() == [0, 1, 2]


def test_registers_are_no_patches(tmp_path):
    folder = tiny.dinov2(tmp_path, "dinov2_with_registers")
    assert vectors(f"dinov2:{folder}", cores("train")[0]).shape == (6, 3 * 16)


def test_a_box_is_described_alike_whether_it_was_found_or_given(trained):
    model = ovsgt.load(trained.folder / "model", precision="fp32")
    photo = Image.open(DEMO / "images" / "test-000.png").convert("RGB")
    boxes, *_, rows = model.frozen.detect(photo, None)
    assert (model.frozen.describe(photo, boxes[:3], None) == rows[:3]).mean() > 0.99


@pytest.mark.parametrize("kinds", [["dinov2"], ["clip", "detr", "dinov2"]])
def test_any_encoders_train_and_predict_with_one_pass_of_each_backbone(
    trained, tiny_detr, tiny_clip, tiny_dinov2, tmp_path, monkeypatch, kinds
):
    entries = {"detr": "detr", "dinov2": f"dinov2:{tiny_dinov2}", "clip": f"clip:{tiny_clip}"}
    root = look(small_demo(tmp_path), detector_params(tiny_detr), map(entries.get, kinds))
    workspace = replace(Workspace.build(root, root), text=trained.text)
    network, _ = workspace.train()
    widths = {"detr": 2048 + 3, "dinov2": 3 * 16, "clip": 12}
    assert network.transformer.visual.in_features == sum(map(widths.get, kinds))

    made = {}
    workspace.evaluator(network, balance=0).split(TEST, made.setdefault)
    expected = next(to_records(made["sgdet"].scenes, made["sgdet"].scores)).relations[0].score
    passes = count_calls(monkeypatch, Backbone, "__call__")
    model = ovsgt.load(workspace.save(network, root / "model"), precision="fp32")
    graph = model.predict(root / "images" / "test-000.png", top=1)
    assert graph.relations[0].score == pytest.approx(expected, rel=1e-3)
    assert len(passes) == len({"detr", *kinds})


def test_a_trained_model_takes_boxes_from_another_source(trained, tmp_path):
    labels = {0: "yak", 1: "person"}
    other = tiny.detector(tmp_path, "conditional_detr", id2label=labels, num_queries=20)
    photo = DEMO / "images" / "test-000.png"
    own, foreign = (
        ovsgt.load(trained.folder / "model", detector=detector).predict(photo, top=5)
        for detector in (None, other)
    )
    assert len(foreign.relations) == 5
    assert {item.box for item in own.objects}.isdisjoint(item.box for item in foreign.objects)


def test_starting_weights_read_only_their_own_encoders_vectors(trained, tiny_detr, tmp_path):
    root, start = small_demo(tmp_path / "data"), {"train.init": str(trained.folder / "model")}
    other = detector_params(tiny.detector(tmp_path / "other", seed=1))
    own = ovsgt.load(trained.folder / "model").network
    for encoder, kept in (f"detr:{tiny_detr}", True), ("detr", False):
        workspace = Workspace.build(root, look(root, other, [encoder]))
        network = new_network(workspace.dataset, trained.text, workspace.head, recipe(start), CPU)
        assert network.transformer.visual.weight.any() == kept
        assert network.transformer.fuse.linear.weight.equal(own.transformer.fuse.linear.weight)
