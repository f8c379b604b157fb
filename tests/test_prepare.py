import json
import shutil
import unicodedata

import numpy as np
import pytest

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST, VALIDATION, Annotations
from ovsgt.data.formats import coco, jsonl
from ovsgt.data.prepare import DataParams, prepare
from ovsgt.runtime import files
from tests.helpers import DEMO, read, read_lines, section, small_demo, write_lines
from tests.test_formats import content


def test_annotations_survive_hdf5_and_give_equal_bytes(tmp_path):
    data = read(small_demo(tmp_path))
    for name in "ab":
        files.save(tmp_path / name, data)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert content(files.load(tmp_path / "a", Annotations)) == content(data)


def test_ordinary_text_gives_the_same_result_as_clean(tmp_path):
    def accent(split, record):
        record["objects"][0]["label"] = "café olé"

    def roughen(split, record):
        del record["width"], record["height"]
        record["objects"][0]["label"] = unicodedata.normalize("NFD", " CAFÉ  Olé\t")
        record["source"] = {"camera": None}
        for relation in record["relations"]:
            relation["predicate"] = relation["predicate"].title().replace(" ", "_")
            relation["subject"] += 0.0

    root = small_demo(tmp_path / "my data ü", roughen)
    for path in root.glob("*.jsonl"):
        lines = [json.dumps(record, ensure_ascii=False) for record in read_lines(path)]
        path.write_bytes("\r\n \r\n".join(["", *lines]).encode("utf-8-sig"))
    assert content(read(root)) == content(read(small_demo(tmp_path / "clean", accent)))


def test_odd_graphs_are_kept_and_counted(tmp_path):
    def edit(split, record):
        if record["image"] == "train-000.png":
            record["objects"], record["relations"] = [], []
        if record["image"] == "train-001.png":
            record["objects"][0]["box"] = [-5, 10, 450, 20]
            record["objects"][1]["box"] = record["objects"][2]["box"] = [7, 7, 7, 7]
            record["relations"] *= 2

    params = section(DataParams, "data", root=str(small_demo(tmp_path, edit)))
    data, account = prepare(params)
    assert data.boxes[0].tolist() == [0, 10, 400, 20]
    assert np.diff(data.relation_offsets)[:3].tolist() == [0, 10, 5]
    assert "1 boxes clipped" in account
    assert "2 empty boxes" in account


def test_a_missing_photo_names_the_files_and_the_param(tmp_path):
    root = small_demo(tmp_path)
    (root / "images" / "val-001.png").unlink()
    with pytest.raises(
        InputError, match=r"val\.jsonl: no photo for val-001\.png.*data\.missing_photos=allow"
    ):
        read(root)
    assert read(root, missing_photos="allow").has_photo.sum() == 32


def test_one_unsplit_file_is_split_by_its_seed_whatever_its_order(tmp_path):
    root = small_demo(tmp_path, sizes=(50, 0, 0))
    records = read_lines(root / "train.jsonl")
    for path in root.glob("*.jsonl"):
        path.unlink()

    def carved(records, **changes):
        write_lines(root / "graphs.jsonl", records)
        data = read(root, **changes)
        return [{data.images[i] for i in data.split(split)} for split in (VALIDATION, TEST)]

    assert list(map(len, carved(records))) == [4, 5]
    assert carved(records[::-1]) == carved(records) != carved(records, split_seed=1)


def test_a_smaller_photo_share_lies_within_a_larger_and_touches_only_train(tmp_path):
    root = small_demo(tmp_path, sizes=(20, 5, 7))
    quarter, half, whole = (read(root, photo_share=share) for share in (0.25, 0.5, 1))
    assert np.bincount(quarter.splits[quarter.has_photo]).tolist() == [5, 5, 7]
    assert np.bincount(half.splits[half.has_photo]).tolist() == [10, 5, 7]
    assert half.has_photo[quarter.has_photo].all()
    assert np.array_equal(quarter.relations, whole.relations)


def test_the_vocabulary_can_be_cut_to_the_most_frequent_words(tmp_path):
    root = small_demo(tmp_path)
    data = read(root, max_names=5, max_predicates=6, exclude_predicates=["Right_of"])
    assert data.names == ["ball", "cup", "kite", "person", "table"]
    assert len(data.predicates) == 6 and "right of" not in data.predicates
    for (*_, relations), (*_, original) in zip(content(data), content(read(root)), strict=True):
        assert relations == [
            (s, p, o)
            for s, p, o in original
            if p in data.predicates and {s[0], o[0]} <= {*data.names}
        ]


def box(corners):
    return lambda record: [item.update(box=corners) for item in record["objects"]]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda r: r["relations"][1].update(object=6),
            r"test-002\.png, relation 1: points at no object",
        ),
        (lambda r: r["relations"][1].update(subject=-1), "relation 1: points at no object"),
        (lambda r: r["relations"][0].update(predicate=" "), "relation 0: the predicate is blank"),
        (lambda r: r["objects"][3].pop("label"), "object 3: no label"),
        (lambda r: r.pop("objects"), "line 3: Object missing required field `objects`"),
        (box([0, 0, float("nan"), 1]), "line 3: .*replace NaN"),
        (box([200, 100, 30, 40]), r"test-002\.png, object 0: .*x, y, width, height"),
        (box([0.1, 0.2, 0.5, 0.9]), r"test-002\.png, object 0: .*fractions"),
        (lambda r: r.update(width=800), "annotated as 800×300 but the upright photo is 400×300"),
        (lambda r: r.update(image="train-001.png"), "it is in train and test"),
        (lambda r: r.update(image="test-001.png"), "listed 2 times"),
        (lambda r: r.update(image="../images/test-002.png"), "name a photo inside"),
        (lambda r: r.update(image="/test-002.png"), "name a photo inside"),
        (lambda r: r.update(objects=r["objects"] * 200), "at most 1,000"),
    ],
)
def test_a_mistake_gets_one_line_that_says_where(tmp_path, edit, message):
    root = small_demo(tmp_path, lambda _, r: edit(r) if r["image"] == "test-002.png" else None)
    with pytest.raises(InputError, match=message) as error:
        read(root)
    assert str(root) in str(error.value) and "\n" not in str(error.value)


def test_a_truncated_photo_an_empty_split_and_an_unknown_format_are_refused(tmp_path):
    with pytest.raises(InputError, match="no known format"):
        read(tmp_path)
    root = small_demo(tmp_path)
    (root / "test.jsonl").write_text("\n")
    with pytest.raises(InputError, match=r"test\.jsonl: the file is empty"):
        read(root)
    photo = root / "images" / "train-004.png"
    photo.write_bytes(photo.read_bytes()[:1500])
    with pytest.raises(InputError, match=r"train-004\.png: not a readable photo"):
        read(root)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"missing_photos": "skip"},
            "data.missing_photos is 'skip': Input should be 'error' or 'allow'",
        ),
        ({"max_names": 0}, "data.max_names is 0"),
        ({"max_names": True}, "data.max_names is True"),
        ({"rot": "x"}, "data.rot is unknown"),
    ],
)
def test_a_wrong_param_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        section(DataParams, "data", **changes)


def test_a_number_that_yaml_reads_as_text_is_accepted():
    assert section(DataParams, "data", carved_share="3e-3").carved_share == 0.003


def test_coco_splits_may_share_a_name_but_not_a_photo(tmp_path):
    for split, photo in ("train", 0), ("val", 1), ("test", 2):
        (tmp_path / split).mkdir()
        record = list(jsonl.read_records(DEMO / "train.jsonl"))[photo]
        shutil.copy(DEMO / "images" / record.image, tmp_path / split / "1.png")
        record.image = "1.png"
        (tmp_path / split / coco.FILE).write_bytes(coco.encode([record]))
    assert read(tmp_path).photos == ["train/1.png", "val/1.png", "test/1.png"]
    shutil.copy(tmp_path / "train" / "1.png", tmp_path / "test")
    with pytest.raises(InputError, match="it is in train and test"):
        read(tmp_path)
