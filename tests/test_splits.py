import os
import shutil
import sys
import unicodedata

import pytest

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, TRAIN, VALIDATION
from ovsgt.data.formats import coco, jsonl, read_folder
from tests.helpers import read, small_demo
from tests.test_formats import riders, write_coco, write_gqa, write_jsonl, write_vrd


def splits_of(root):
    data = read(root, missing_photos="allow")
    return dict(zip(data.images, data.splits.tolist(), strict=True))


@pytest.mark.parametrize(
    ("encode", "names"),
    [
        (jsonl.encode, ["graphs.jsonl", "dev.jsonl", "test.jsonl"]),
        (jsonl.encode, ["TRAIN.JSONL", "validation.jsonl", "Test.jsonl"]),
        (coco.encode, [f"{folder}/{coco.FILE}" for folder in (".", "Validation", "TEST")]),
    ],
)
def test_a_split_is_used_under_any_of_its_spellings(tmp_path, encode, names):
    for split, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encode(riders(2, first=2 * split)))
    assert splits_of(tmp_path) == {f"{number}.jpg": number // 2 for number in range(6)}


@pytest.mark.parametrize(
    ("write", "name"), [(write_vrd, "annotations_val.json"), (write_gqa, "test_sceneGraphs.json")]
)
def test_published_formats_use_a_third_split(tmp_path, write, name):
    shutil.copy(write(tmp_path, riders()), tmp_path / name)
    assert [part.split for part in read_folder(tmp_path)] == [TRAIN, VALIDATION, TEST]


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (write_jsonl, "graphs.jsonl"),
        (write_jsonl, "training.jsonl"),
        (write_jsonl, "train_part2.jsonl"),
        (write_jsonl, "test.json"),
        (write_jsonl, "testSet.jsonl"),
        (write_jsonl, "val.jsonl.gz"),
        (write_jsonl, "test/graphs.jsonl"),
        (write_coco, "test/annotations.json"),
        (write_coco, f"train2017/{coco.FILE}"),
        (write_gqa, "val2_sceneGraphs.json"),
        (write_vrd, "val.txt"),
    ],
)
def test_a_split_that_would_go_unread_is_refused(tmp_path, write, name):
    source = write(tmp_path, riders())
    (tmp_path / name).parent.mkdir(exist_ok=True)
    shutil.copy(source, tmp_path / name)
    with pytest.raises(InputError, match=f"{name.split('/')[0]}.*move .* away"):
        read_folder(tmp_path)


def test_other_files_are_left_alone(tmp_path):
    write_gqa(tmp_path, riders())
    for name in "train.log", "test.py", "latest.json", "val_all_questions.json", "._test.json":
        (tmp_path / name).touch()
    assert [part.split for part in read_folder(tmp_path)] == [TRAIN, TEST]


def test_no_split_is_carved_across_photo_folders_named_like_it(tmp_path):
    records = riders()
    records[3].image = "Test/3.jpg"
    write_jsonl(tmp_path, records)
    with pytest.raises(InputError, match=r"Test/3\.jpg: its folder is named like the test split"):
        splits_of(tmp_path)


def test_data_without_train_is_refused(tmp_path):
    (small_demo(tmp_path) / "train.jsonl").unlink()
    with pytest.raises(InputError, match="no train split"):
        read(tmp_path)


def test_carved_splits_hardly_change_when_an_image_is_added(tmp_path):
    before = {}
    for count in range(100, 120):
        write_jsonl(tmp_path, riders(count))
        after = splits_of(tmp_path)
        assert list(after.values()).count(TEST) == round(count / 10)
        assert sum(after[image] != split for image, split in before.items()) <= 2
        before = after


def renamed(root, old, new):
    return small_demo(root, lambda _, r: r.update(image=new) if r["image"] == old else None)


@pytest.mark.parametrize("has_photo", [True, False])
@pytest.mark.parametrize("name", ["train-001.jpg", "./train-001.png", ".\\train-001.PNG"])
@pytest.mark.parametrize(
    ("entry", "message"), [("test-002.png", "train and test"), ("train-002.png", "train twice")]
)
def test_one_photo_under_two_spellings_is_refused(tmp_path, entry, message, name, has_photo):
    root = renamed(tmp_path, entry, name)
    if not has_photo:
        shutil.rmtree(root / "images")
    with pytest.raises(InputError, match=f"it is in {message}|listed 2 times"):
        splits_of(root)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_one_photo_behind_a_link_is_refused(tmp_path, link):
    images = renamed(tmp_path, "test-002.png", "other.png") / "images"
    link(images / "train-001.png", images / "other.png")
    with pytest.raises(InputError, match=r"other\.png: it is in train and test.* train-001\.png"):
        read(tmp_path)


def test_two_photos_may_share_a_stem(tmp_path):
    images = renamed(tmp_path, "test-002.png", "train-001.jpg") / "images"
    (images / "test-002.png").rename(images / "train-001.jpg")
    assert {"images/train-001.jpg", "images/train-001.png"} < set(read(tmp_path).photos)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_file_names_in_other_encodings(tmp_path):
    images = renamed(tmp_path, "test-002.png", "café.png") / "images"
    decomposed = unicodedata.normalize("NFD", "café.png")
    (images / "test-002.png").rename(images / decomposed)
    for folder in tmp_path, images:
        (folder / os.fsdecode(b"caf\xe9.png")).touch()
    assert f"images/{decomposed}" in read(tmp_path).photos
    with pytest.raises(InputError, match=r"line 3: .*give the photo a UTF-8 name"):
        read(renamed(tmp_path / "named", "test-002.png", os.fsdecode(b"caf\xe9.png")))
