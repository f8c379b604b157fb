"""No figure counts an image or a held-out word that some weights were trained on."""

import shutil

import numpy as np
import pytest
from PIL import Image

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, VALIDATION
from ovsgt.data import seen
from ovsgt.data.photo_list import list_photos
from tests.helpers import Workspace, cores, read, small_demo, write_lines


def marks(root):
    data = read(root, missing_photos="allow")
    return data, seen.marks(data, list_photos(data, root).digests_of(data))


@pytest.fixture
def start(workspace, network, tmp_path):
    """A model that was trained on the demo's first 21 images."""
    return {"train.init": str(workspace.save(network, tmp_path / "start"))}


def resplit(root, validation, test):
    """The demo's first 30 training images, in other splits."""
    small_demo(root, sizes=(30, 0, 0))
    records = cores("train")[:30]
    rest = [n for n in range(30) if n not in {*validation, *test}]
    for name, chosen in ("train", rest), ("val", validation), ("test", test):
        write_lines(root / f"{name}.jsonl", [records[n] for n in chosen])
    return Workspace.build(root)


@pytest.mark.parametrize("change", ["renamed", "re-encoded", "corrected", "lost", "namesake"])
def test_an_image_is_known_again_after_an_everyday_change(tmp_path, change):
    before = seen.merge(marks(small_demo(tmp_path / "a", sizes=(2, 1, 1)))[1])
    root = small_demo(tmp_path / "b", sizes=(2, 1, 1))
    (first, second), photo = cores("train")[:2], root / "images" / "train-000.png"
    if change == "renamed":
        first["image"] = photo.rename(photo.with_name("other.png")).name
    elif change == "namesake":
        first = cores("train")[9] | {"image": photo.name}
        Image.new("RGB", (400, 300)).save(photo)
    else:
        if change == "re-encoded":
            Image.open(photo).convert("RGB").save(photo.with_suffix(".jpg"))
        photo.unlink()
        if change == "corrected":
            min(first["objects"], key=lambda item: item["box"])["box"][3] -= 7
    write_lines(root / "train.jsonl", [first, second])
    assert seen.among(marks(root)[1], before)[0] == (change != "namesake")


def test_images_of_the_starting_weights_are_left_out_and_counted(start, tmp_path):
    workspace = resplit(tmp_path / "data", validation=[0, 21, 22], test=[1, 2, 23, 24, 25])
    trained = workspace.fit(start)
    assert trained.network.card.training["validation"]["images"] == 2
    evaluator = workspace.evaluator(trained.network, trained_on=trained.trained_on)
    for split, images, left_out in (VALIDATION, [21, 22], 1), (TEST, [23, 24, 25], 2):
        for result in evaluator.split(split).values():
            assert result.truth.images == [f"train-{n:03}.png" for n in images]
            assert result.left_out == left_out


def test_a_split_with_nothing_unseen_is_refused(start, tmp_path):
    with pytest.raises(
        InputError, match=r"every test image is among the training images of .*start"
    ):
        resplit(tmp_path / "data", validation=[21], test=[1, 2]).fit(start)


def test_images_of_a_fine_tuned_detector_are_left_out(workspace, tiny_detr, tmp_path):
    detector, dataset = shutil.copytree(tiny_detr, tmp_path / "detector"), workspace.dataset
    seen.write(detector, seen.merge(dataset.marks[-2:]))
    other = Workspace.build(small_demo(tmp_path / "data"))
    other.dataset.source["model"] = str(detector)
    assert len(dataset.unseen(TEST, other.fit().trained_on)) == 7 - 2


def test_different_photos_may_share_a_name_and_a_box_within_one_data_set(tmp_path):
    def rename(split, record):
        photo = tmp_path / "images" / record["image"]
        record["image"] = f"camera-{photo.stem[:3]}/100{photo.name[-7:]}"
        record["objects"][0]["box"] = [0, 0, 400, 300]
        (photo.parent / record["image"]).parent.mkdir(exist_ok=True)
        photo.rename(photo.parent / record["image"])

    workspace = Workspace.build(small_demo(tmp_path, rename))
    assert len(workspace.dataset.unseen(TEST, workspace.fit().trained_on)) == 7


def test_a_copy_of_a_training_photo_is_left_out(tmp_path):
    root = small_demo(tmp_path)
    for name in "train-001.png", "train-002.png", "test-003.png":
        shutil.copy(root / "images" / "train-000.png", root / "images" / name)
    workspace = Workspace.build(root)
    assert len(workspace.dataset.unseen(TEST, workspace.fit().trained_on)) == 7 - 1


def test_a_word_that_any_ancestor_learnt_cannot_be_held_out(workspace, start, tmp_path):
    with pytest.raises(InputError, match="start was trained on kicking, so that is not held out"):
        workspace.train(start | {"train.holdout": ["kicking"]})
    without = Workspace.build(small_demo(tmp_path / "data"), exclude_predicates=["kicking"])
    child = without.save(without.train(start)[0], tmp_path / "child")
    with pytest.raises(InputError, match="child was trained on kicking"):
        workspace.train({"train.init": str(child), "train.holdout": ["kicking"]})


def test_a_card_records_data_seed_params_and_score(tmp_path):
    workspace = Workspace.build(small_demo(tmp_path))
    trained = workspace.fit({"train.seed": 3, "loss.triplet": 0, "train.epochs": 1})
    record = trained.network.card.training
    assert (record["data"], record["images"], record["seed"]) == (workspace.folder.name, 21, 3)
    assert (record["params"]["loss"]["triplet"], record["params"]["data"]["split_seed"]) == (0, 0)
    score = record["validation"]["R@50 + mR@50"]
    assert score == np.round(trained.history[0]["validation"], 4)
