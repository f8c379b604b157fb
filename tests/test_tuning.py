"""What a model keeps of the one that it starts from."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import ovsgt
from ovsgt.data.photo_list import list_photos
from ovsgt.decoding.credit import Fitted
from ovsgt.decoding.names import Names
from ovsgt.detection.passes import Passes
from ovsgt.model.folder import load_network
from ovsgt.runtime.cache import Cache
from ovsgt.training.box_head import train_head
from ovsgt.training.head_start import halfway_back
from tests.helpers import CPU, Workspace, detector_params, head_params, look, small_demo
from tests.test_credit import TRUTH, table
from tests.test_predict import PHOTO


def things(headed, root, frozen=None):
    """The same photos, in which every box has one name."""
    workspace = Workspace.build(root, frozen or root)
    workspace.text = replace(headed.text, names=-headed.text.names[:1])
    return workspace


def rename(_, record):
    for item in record["objects"]:
        item["label"] = "thing"


def tuned(workspace, start):
    return workspace.train({"train.init": str(start), "train.epochs": 1})[0]


def test_it_keeps_the_predicates(workspace, network, tmp_path):
    workspace.save(network, tmp_path / "start")
    few = Workspace.build(small_demo(tmp_path / "data"), max_predicates=2)
    after = tuned(few, tmp_path / "start")
    assert sorted(after.card.predicates) == network.card.predicates
    kept, none = after.card.predicates[2:], network.names[:0]
    plain = replace(TRUTH, frequency_share=0)
    tables = (table(n, kept, none, plain).flatten() for n in (network, after))
    assert after.card.kept == len(kept) and np.corrcoef(*tables)[0, 1] > 0.5


@torch.no_grad()
def beliefs(workspace, network, start, asked):
    """In the `asked` names of `start`, for the annotated boxes of some photos."""
    new = [name for name in asked if name not in network.card.names]
    embeddings = start.names[[start.card.names.index(name) for name in new]]
    names = Names.of(network, new, embeddings, asked, Fitted())
    batch = workspace.dataset.nodes(np.arange(10)).batch()
    written = names.written(batch, detected=False)
    assert written.sum(dim=1).max() < 1 + 1e-5
    return written[:, [names.words.index(name) for name in asked]]


def test_it_keeps_the_names_through_two_tunings(headed, tmp_path):
    start = load_network(headed.folder / "model", CPU.device)
    plain = things(headed, small_demo(tmp_path / "data", rename), headed.folder)
    expected, folder = beliefs(headed, start, start, start.card.names), headed.folder / "model"
    for name in "once", "twice":
        folder = plain.save(tuned(plain, folder), tmp_path / name)
        network = load_network(folder, CPU.device)
        assert network.card.names == ["thing"] and expected.std() > 0.02
        found = beliefs(plain, network, start, start.card.names)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_it_keeps_them_with_an_encoder_fewer_and_offers_only_its_own(
    headed, tiny_detr, tiny_clip, tmp_path
):
    start, root = load_network(headed.folder / "model", CPU.device), small_demo(tmp_path, rename)
    plain = things(headed, look(root, detector_params(tiny_detr), [f"clip_masked:{tiny_clip}"]))
    network = tuned(plain, headed.folder / "model")
    lacking = [kind == "dinov2_masked" for kind, *_ in start.card.features]
    assert (network.kept.columns < 0).tolist() == lacking
    model, lost = ovsgt.load(plain.save(network, root / "model")), start.card.names[0]
    assert model.objects == ["thing"]
    assert {item.label for item in model.predict(PHOTO, objects=[lost], top=1).objects} == {lost}


def test_it_keeps_no_namer_that_adds_no_name(headed):
    assert tuned(headed, headed.folder / "model").kept is None


def test_the_box_head_starts_from_one_that_fits(headed, tiny_dinov2, tmp_path):
    data, init = headed.dataset.annotations, headed.folder / "model"
    passes = Passes(list_photos(data, headed.folder), headed.folder, Cache(tmp_path), CPU)

    def weights(init, **changes):
        shutil.rmtree(tmp_path / "head", ignore_errors=True)
        params = head_params(tiny_dinov2, seed=1, learning_rate=1e-9, **changes)
        return train_head(data, passes, params, tmp_path / "head", init).weights["project.weight"]

    own = headed.head.weights["project.weight"]
    assert not np.allclose(weights(None), own, atol=1e-3)
    np.testing.assert_allclose(weights(init), own, atol=1e-6)
    assert len(weights(init, width=8)) == 8


@pytest.mark.parametrize("ruined", [False, True])
def test_a_tuned_head_goes_halfway_back_unless_that_loses_boxes(headed, tmp_path, ruined):
    data, head = headed.dataset.annotations, headed.head
    passes = Passes(list_photos(data, headed.folder), headed.folder, Cache(tmp_path), CPU)
    bias = head.weights["out.bias"]
    shift = np.tile(np.float32([0, 0, -20 * ruined, 0, 2]), 3)  # Of the boxes' widths and scores.
    chosen = halfway_back(head, head.weights | {"out.bias": bias + shift}, data, passes)
    np.testing.assert_allclose(chosen.weights["out.bias"], bias + shift / 2 * (not ruined), 1e-5)
