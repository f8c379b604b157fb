"""Records that cannot be what the user meant are refused, at every way in."""

import json

import pytest
import torch
from PIL import Image

from ovsgt.core.errors import InputError
from ovsgt.data.formats.jsonl import read_records, read_scenes
from ovsgt.evaluation.score import score
from ovsgt.prediction.given import as_record, given_boxes
from tests.helpers import read, small_demo, write_lines

BOXES = [[200, 20, 300, 400], [160, 150, 600, 470]]
RIDING = {"subject": 0, "predicate": "riding", "object": 1, "score": 1}
PHOTO = Image.new("RGB", (640, 480))


def record(image="0.png", boxes=BOXES, **fields):
    objects = [{"label": "man", "box": box} for box in boxes]
    return {"image": image, "objects": objects} | fields


@pytest.mark.parametrize(
    "fields",
    [
        {"relationships": [RIDING]},
        {"Relations": [RIDING]},
        {"relationships": [RIDING], "relations": []},
        {"realtions": [RIDING]},
        {"gt_rels": [[0, 1, 7]]},
        {"links": [{"from": 0, "to": 1, "type": "riding"}]},
        {"facts": [[0, "riding", 1]]},
        {"graph": {"relations": [RIDING]}},
        {"objects": [{"label": "man", "box": BOXES[0], "relations": [{"name": "on"}]}]},
    ],
)
def test_relations_under_another_key_are_refused_unless_only_boxes_are_read(tmp_path, fields):
    path = write_lines(tmp_path / "a", [record(relations=[RIDING]), record("1.png", **fields)])
    with pytest.raises(InputError, match=r'line 2: "\w+" seems to hold relations'):
        read_scenes(path)
    assert len(list(read_records(path))) == 2


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"relationships": []},
        {"relations": [], "rejected_relations": [RIDING]},
        {"related_images": ["2.png"], "release": [3], "palette": [[0, 0, 0]], "rel": "x"},
        {"tags": [{"subject": "sport"}], "source": {"camera": None}},
    ],
)
def test_a_record_may_have_no_relations_and_other_keys(tmp_path, fields):
    path = write_lines(tmp_path / "a", [record(relations=[RIDING]), record("1.png", **fields)])
    assert read_scenes(path).relation_offsets.tolist() == [0, 1, 1]


@pytest.mark.parametrize("text", [json.dumps([record()]), json.dumps(record(), indent=2)])
def test_plain_json_is_told_from_json_lines(tmp_path, text):
    (tmp_path / "a").write_text(text)
    with pytest.raises(InputError, match="line 1: JSON rather than JSON Lines"):
        read_scenes(tmp_path / "a")


def test_a_split_in_other_words_than_train_is_refused(tmp_path):
    def number(split, record):
        for relation in record["relations"] * (split == "test"):
            relation["predicate"] = "7"

    with pytest.raises(InputError, match=r"test\.jsonl: its predicates \(7\) have no word in"):
        read(small_demo(tmp_path, number))


def by_prepare(folder, boxes):
    (folder / "images").mkdir()
    for number in range(20):
        PHOTO.save(folder / "images" / f"{number}.png")
    records = [record(f"{n}.png", BOXES if n else boxes, relations=[RIDING]) for n in range(20)]
    return read(write_lines(folder / "graphs.jsonl", records).parent)


def by_score(folder, boxes):
    truth = write_lines(folder / "t", [record(relations=[RIDING], width=640, height=480)])
    return score(truth, write_lines(folder / "p", [record(boxes=boxes, relations=[RIDING])]))


def by_predict(folder, boxes):
    return given_boxes(as_record("0.png", boxes, None, None), PHOTO, "predict")


@pytest.mark.parametrize("way", [by_prepare, by_score, by_predict])
@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ([[10 * side for side in box] for box in BOXES], "a copy of another size"),
        ([[2 * side for side in box] for box in BOXES], "a copy of another size"),
        ([[20, 400, 200, 300], [150, 470, 160, 600]], r"as if \[y1, y2, x1, x2\];"),
        ([[20, 200, 300, 420], [100, 300, 260, 620]], r"\[y1, y2, x1, x2\]"),
        ([[20, 200, 400, 300], [150, 160, 470, 630]], r"\[y1, x1, y2, x2\]"),
        ([[200, 20, 100, 380], [160, 150, 440, 320]], r"as if \[x, y, width, height\]"),
    ],
)
def test_boxes_in_another_scale_or_order_are_refused(tmp_path, way, boxes, cause):
    with pytest.raises(InputError, match=rf"0\.png, object \d: .*{cause}"):
        way(tmp_path, boxes)


@pytest.mark.parametrize("way", [by_prepare, by_predict])
def test_boxes_a_little_over_the_edge_are_clipped(tmp_path, way):
    boxes = way(tmp_path, [[-6, -3, 300, 400], [160, 150, 660, 495]]).boxes
    assert boxes[:2].tolist() == [[0, 0, 300, 400], [160, 150, 640, 480]]


def test_a_file_at_a_slightly_larger_scale_is_refused(tmp_path):
    with pytest.raises(InputError, match="a copy of another size"):
        by_score(tmp_path, [[1.2 * side for side in box] for box in BOXES])


def test_one_given_box_beyond_the_photo_is_refused():
    with pytest.raises(InputError, match="object 10: the box lies wholly outside"):
        by_predict(None, [*BOXES * 5, [700, 10, 750, 50]])


def test_given_boxes_may_require_grad():
    tensor = torch.tensor(BOXES, dtype=torch.float32, requires_grad=True)
    for boxes in tensor, list(tensor):
        assert by_predict(None, boxes).boxes.tolist() == BOXES
