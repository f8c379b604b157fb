"""The namer, and the graphs that it chooses for training."""

from copy import deepcopy

import numpy as np
import pytest
import torch

import ovsgt
from ovsgt.core.boxes import iou
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, TRAIN, VALIDATION
from ovsgt.encoders.text import TextParams
from ovsgt.encoders.word_cache import embed
from ovsgt.graphs.choice import ChoiceParams
from ovsgt.runtime.cache import Cache
from ovsgt.training.chosen import training_graphs
from ovsgt.training.namer import calibrate, labelled
from tests.helpers import CPU, Workspace, detector_params, look, section, small_demo


@torch.no_grad()
def test_a_graph_is_named_alike_alone_and_beside_larger_ones(workspace, network):
    graphs = np.array([0, *workspace.dataset.detected(np.array([1, 2]))])
    together = network.name(workspace.dataset.nodes(graphs).batch(), detected=True)
    alone = [network.name(workspace.dataset.nodes(g).batch(), True) for g in graphs[:, None]]
    torch.testing.assert_close(together, torch.cat(alone))


def test_a_detection_learns_the_names_that_it_covers_and_a_given_box_its_own(tmp_path):
    def double(split, record):
        record["objects"].append(record["objects"][0] | {"label": "oak"})

    dataset = Workspace.build(small_demo(tmp_path, double)).dataset
    images, names = np.arange(8), dataset.annotations.names
    _, given = labelled(dataset, images, names)
    assert given.labels.tolist() == dataset.true_labels(images).tolist()
    batch, found = labelled(dataset, dataset.detected(images), names)
    assert 0 < found.real.mean() < 1 and found.shares.sum() == found.real.sum()
    assert set(found.shares[found.labels == names.index("oak")].tolist()) == {0.5}
    assert len(batch.boxes) == len(found.real)


def test_calibration_undoes_a_namer_s_overconfidence(workspace, network):
    dataset, rash = workspace.dataset, deepcopy(network)
    for weight in rash.namer.appearance.objectness.parameters():
        weight *= 100
    images = dataset.annotations.photographed(VALIDATION)
    batch, truth = labelled(dataset, dataset.detected(images), rash.card.names)

    def loss():
        real = rash.name(batch, detected=True).sum(dim=1).clamp(1e-6, 1 - 1e-6)
        return torch.nn.functional.binary_cross_entropy(real, truth.real)

    rash.namer.calibration[3:] = torch.tensor([1, 0])
    before = loss()
    calibrate(rash, dataset, images)
    assert loss() < before / 2 and rash.namer.calibration[3] < 0.5


def test_training_meets_the_graphs_that_sgdet_does(workspace, network):
    chosen, named = training_graphs(network, workspace.dataset, ChoiceParams(), CPU)
    graphs = chosen.detected(chosen.annotations.photographed(TRAIN))
    with torch.no_grad():
        tested = workspace.evaluator(network).predictor("sgdet", graphs).objects
    torch.testing.assert_close(
        tuple(chosen.nodes(graphs).batch()), tuple(tested.batch), atol=2e-3, rtol=0
    )
    assert named[chosen.rows(graphs)[0]].tolist() == tested.labels.tolist()

    rows, offsets = chosen.rows(graphs[:1])
    matches, true = chosen.graphs.matches[rows], chosen.true_labels(graphs[:1])
    kept = matches >= 0
    assert kept.any() and (named[rows] == true)[kept].mean() > 0.5 and offsets[-1] > kept.sum()
    assert iou(chosen.boxes[rows][kept], chosen.boxes[matches[kept]]).min() >= 0.5


def test_the_real_siglip_names_a_box_with_a_word_that_training_never_saw(tmp_path, tiny_detr):
    def treeless(split, record):
        if split != "test":
            record["objects"] = record["objects"][1:]
            record["relations"] = [{"subject": 0, "predicate": "on", "object": 1}]

    root = small_demo(tmp_path, treeless, sizes=(6, 3, 3))
    look(root, detector_params(tiny_detr), ["clip_masked"], side=224)
    workspace = Workspace.build(root, root)
    data = workspace.dataset.annotations
    params = section(TextParams, "text", predicate_prompts=["{}"])
    workspace.text = embed(data.names, data.predicates, params, CPU.device, Cache(root / "cache"))
    network, _ = workspace.train()
    assert "tree" not in network.card.names

    images = data.split(TEST)
    with torch.no_grad():
        named = workspace.evaluator(network).predictor("sgcls", images).scenes.labels
    tree = data.names.index("tree")
    assert (named == tree).tolist() == (data.take(images).labels == tree).tolist()


def test_only_the_objects_asked_for_are_found_and_a_short_list_forces_nothing(headed):
    model, photo = ovsgt.load(headed.folder / "model"), headed.folder / "images" / "test-000.png"
    assert {item.label for item in model.predict(photo, objects="ball, yak", top=5).objects} == {
        "ball",
        "yak",
    }
    (best,) = model.predict(photo, boxes=[[0, 0, 90, 90]]).objects
    (other,) = model.predict(photo, boxes=[[0, 0, 90, 90]], objects=["yak"]).objects
    assert other.label == "yak" and other.score < 0.5
    assert model.predict(photo, boxes=[[0, 0, 90, 90]], objects=[best.label]).objects == [best]


def test_a_model_with_no_encoder_in_the_text_s_space_refuses_a_new_name(trained):
    model, photo = ovsgt.load(trained.folder / "model"), trained.folder / "images" / "test-000.png"
    with pytest.raises(InputError, match=r"objects: .* was not trained on yak"):
        model.predict(photo, objects=["ball", "yak"])
    assert {item.label for item in model.predict(photo, objects=["Ball"], top=5).objects} == {
        "ball"
    }
