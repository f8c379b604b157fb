"""Boxes from users' own detectors."""

import json
from pathlib import Path

import numpy as np
import pytest
import supervision as sv
from PIL import Image

import ovsgt
from ovsgt.core.errors import InputError
from ovsgt.data.formats import coco
from ovsgt.data.formats.records import Object, Record
from ovsgt.detection.source import BoxSource
from ovsgt.prediction.box_files import FORMATS, read_boxes
from ovsgt.prediction.folders import find_photos

MAN, HORSE = (20, 10, 60, 50), (0, 25, 200, 100)
RESULTS = [
    {"image_id": 42, "category_id": 7, "bbox": [20, 10, 40, 40], "score": 0.25, "track_id": 5},
    {"image_id": 42, "category_id": 3, "bbox": [0, 25, 200, 75], "score": 0.5, "track_id": 1},
]
OBJECTS = [
    Object(label="man", box=MAN, score=0.25, track=5),
    Object(label="horse", box=HORSE, score=0.5, track=1),
]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name in "000000000042.jpg", "empty.v2.png":
        Image.new("RGB", (200, 100)).save(f"photos/{name}")


def read(files, source, classes=None):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(
            (content if isinstance(content, str) else json.dumps(content)).encode()
        )
    photos = find_photos([Path("photos")], print)
    boxes = read_boxes(Path(source), classes and Path(classes), photos)
    found = [boxes.of(photo).objects for photo in photos]
    for item in found[0]:
        item.box = tuple(round(value, 3) for value in item.box)
    return found


def yolo(first="", second=""):
    return {"runs/labels/000000000042.txt": f"1 .2 .3 .2 .4 {first}\r\n\n0\t.5 .625 1 .75 {second}"}


@pytest.mark.parametrize(
    "classes",
    [
        {"runs/labels/classes.txt": "\ufeffhorse\r\nman\r\n\r\n"},
        {"runs/data.yaml": "names: [horse, man]"},
        {"data.yaml": "nc: 2\nnames:\n  0: horse\n  1: man\n"},
    ],
)
def test_yolo_files_keep_order_scores_and_tracks(classes):
    assert read(yolo("0.25 5", "0.5 1") | classes, "runs/labels") == [OBJECTS, []]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (("", ""), [(None, None), (None, None)]),
        (("0.25", "1"), [(0.25, None), (1, None)]),
        (("1", "1"), [(1, None), (1, None)]),
        (("5", "1"), [(None, 5), (None, 1)]),
    ],
)
def test_a_sixth_column_is_a_score_or_a_track(columns, expected):
    objects, _ = read(yolo(*columns), "runs/labels")
    assert [(item.score, item.track) for item in objects] == expected and not objects[0].label


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("0 40 30 40 40", "not in fractions"),
        ("2 .5 .5 .1 .1", "class 2 is not among the 2 names"),
        ("0 .1 .1 .2 .1 .2 .2", "no box"),
        ("0 .1 .1 .2 .1 .2 .2 .1 .2", "no box"),
        ("0 .5 .5 .1 .1 87.5", "no box"),
        ("0 .5 nan .1 .1", "not in fractions"),
        ("man .5 .5 .1 .1", "no box"),
    ],
)
def test_a_line_that_is_no_yolo_box_is_named(line, problem):
    with pytest.raises(InputError, match=f"42.txt, line 1: .*{problem}"):
        read({"labels/000000000042.txt": line, "classes.txt": "a\nb"}, "labels")


def test_coco_results_find_their_photos_and_names_in_the_annotations():
    Path("photos/000000000042.jpg").rename("photos/a.jpg")
    images = [{"id": 42, "file_name": "a.jpg"}, {"id": 1, "file_name": "empty.v2.png"}]
    categories = [{"id": 3, "name": "horse"}, {"id": 7, "name": "man"}]
    truth = {"images": images, "categories": categories, "annotations": [RESULTS[0] | {"id": 1}]}
    assert read({"r.json": RESULTS, "t.json": truth}, "r.json", "t.json") == [OBJECTS, []]
    with pytest.raises(InputError, match=r"none of these photos.*--classes"):
        read({}, "r.json")


@pytest.mark.parametrize("photo", [{}, {"image_id": 1, "file_name": "000000000042.jpg"}])
def test_coco_results_alone_go_by_the_photo_s_name(photo):
    named = [r | photo | {"category_name": o.label} for r, o in zip(RESULTS, OBJECTS, strict=True)]
    assert read({"r.json": named}, "r.json") == [OBJECTS, []]


@pytest.mark.parametrize("indent", [None, 2])
def test_our_own_coco_is_read_back(indent):
    records = [
        Record(image="000000000042.jpg", objects=OBJECTS),
        Record(image="empty.v2.png", objects=[]),
    ]
    text = json.dumps(json.loads(coco.encode(records)), indent=indent)
    assert read({"c.json": text}, "c.json") == [OBJECTS, []]


@pytest.mark.parametrize("content", ["<annotation/>", "image,x1\na,1", "[[1, 2, 3, 4]]", "{}"])
def test_a_refusal_names_the_formats(content):
    with pytest.raises(InputError, match=FORMATS):
        read({"boxes": content}, "boxes")


def test_supervision_s_detections_are_kept_and_no_box_source_runs(headed, monkeypatch):
    monkeypatch.delattr(BoxSource, "__call__")
    model, photo = ovsgt.load(headed.folder / "model"), "photos/empty.v2.png"
    detections = sv.Detections(
        xyxy=np.array([(20, 10, 60, 50), (0, 25, 199, 99)], np.float32),
        confidence=np.array([0.25, 0.5], np.float32),
        tracker_id=np.array([5, 1]),
        data={"class_name": np.array(["man", "horse"])},
    )
    graph = model.predict(photo, boxes=detections, top=2)
    assert graph.objects[0] == OBJECTS[0] and graph.names() == ["man 5", "horse 1"]
    plain = model.predict(photo, boxes=detections.xyxy, labels=["man", "horse"], top=2)
    assert graph.relations == plain.relations != []
    assert not model.predict(photo, boxes=sv.Detections.empty()).objects
