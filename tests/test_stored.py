"""What users stored must open in every later release. Never regenerate `stored/`; add to it."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ovsgt
from ovsgt.core.scenes import Annotations
from ovsgt.data import seen
from ovsgt.data.formats.jsonl import read_records, read_scenes
from ovsgt.detection.passes import PhotoPass
from ovsgt.model.folder import FORMAT_VERSION
from ovsgt.prediction.given import given_boxes
from ovsgt.prediction.model import Request
from ovsgt.runtime import hub

STORED = Path(__file__).parent / "stored"


def graphs_of(folder, words):
    """Given boxes, and detected boxes, from features that need no detector."""
    model = ovsgt.load(folder)
    model.settings = replace(model.settings, max_objects=30, same_name_iou=0.4, vote_iou=1)
    model.vocabulary.words.embed = lambda words, _: [np.cos(np.arange(24)) / 12**0.5 for _ in words]
    given = given_boxes(next(read_records(STORED / "boxes.jsonl")), None, "boxes")
    rows = (np.arange(6 * 1115).reshape(6, -1) ** 2 % 251).astype(np.uint8)
    model.frozen.source, model.frozen.describe = model.card.detector, lambda *_: rows
    model.frozen.detect = lambda *_: (given.boxes, np.float32([0.9] * 6), np.arange(6), rows)
    photo = Image.new("RGB", (400, 300))
    return [
        model.graph("a", photo, given, Request(predicates=words, top=30, balance=0)).to_dict(),
        model.graph("a", photo, None, Request(top=5, balance=0)).to_dict(),
    ]


def triplets(record, score_of=lambda score: score):
    """Each relation with its two objects, whatever their indices."""
    objects = [item | {"score": score_of(item["score"])} for item in record["objects"]]
    return [
        (objects[r["subject"]], r["predicate"], objects[r["object"]], score_of(r["score"]))
        for r in record["relations"]
    ]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_gives_the_same_scores_and_takes_new_words(version):
    """All versions hold one model. How a new word is scored is the release's, not the folder's."""
    folder = STORED / f"model-v{version}"
    stored = json.loads((STORED / "model-v1.json").read_text())
    assert json.loads((folder / "model.json").read_text())["format_version"] == version
    for found, expected in zip(graphs_of(folder, ("on", "holding")), stored, strict=True):
        near = triplets(expected, partial(pytest.approx, rel=1e-3))
        trained = [row for row in near if row[1] != "feeding"]
        assert trained and all(row in triplets(found) for row in trained)
    scores = [row["score"] for row in graphs_of(folder, ("feeding",))[0]["relations"]]
    assert len(scores) == 30 and 1 > scores[0] > scores[-1] >= 0


def test_version_3_keeps_its_settings_and_knows_its_images():
    folder, images = STORED / "model-v3", read_scenes(STORED / "boxes.jsonl")
    assert ovsgt.load(folder).settings.balance == 0.8
    data = Annotations(**vars(images), splits=np.array([0]), photos=[""])
    assert seen.among(seen.marks(data, [""]), seen.read(folder)).all()


@pytest.mark.parametrize("version", range(4, FORMAT_VERSION + 1))
def test_a_stored_model_keeps_its_box_head_and_its_learnt_namer(version):
    """Its frozen models are tiny and random, and lie in the folder."""
    folder = STORED / f"model-v{version}-head"
    model, stored = (
        ovsgt.load(folder, precision="fp32"),
        json.loads((folder / "sees.json").read_text()),
    )
    photo = Image.radial_gradient("L").convert("RGB")
    source = model.frozen.source
    corners, scores, _ = source.find(PhotoPass(lambda: photo).through(source.backbone))
    assert scores[:3].tolist() == pytest.approx(stored["scores"], rel=1e-3)
    assert corners.mean(dim=0).tolist() == pytest.approx(stored["mean corners"], abs=1e-3)
    model.settings = replace(model.settings, related_names=False)
    named = model.predict(photo, boxes=stored["boxes"], top=1).objects
    assert {item.label: item.score for item in named} == pytest.approx(stored["names"], rel=0.02)
    if version >= 8:
        kept = model.predict(photo, boxes=stored["boxes"], objects="unicorn", top=1).objects
        assert [item.score for item in kept] == pytest.approx(stored["kept"], rel=0.02)


@pytest.mark.parametrize("version", range(6, FORMAT_VERSION + 1))
def test_a_stored_model_keeps_its_calibration(version):
    model = ovsgt.load(STORED / f"model-v{version}")
    layout = next(read_records(STORED / "boxes.jsonl"))
    boxes, labels = zip(*((item.box, item.label) for item in layout.objects), strict=True)
    table = model.score(None, boxes=boxes, labels=labels, size=(400, 300), predicates="on, holding")
    stored = json.loads((model.folder / "chances.json").read_text())
    np.testing.assert_allclose(table, stored, atol=1e-4)
    assert model.predicates == model.card.predicates[::-1]


def test_version_2_finds_its_own_detector(tmp_path, tiny_detr):
    shutil.copytree(STORED / "model-v2", tmp_path, dirs_exist_ok=True)
    shutil.copytree(tiny_detr, tmp_path / "detector")
    card = json.loads((tmp_path / "model.json").read_text())
    card["detector"] |= {"model": "gone", "revision": hub.revision(str(tiny_detr))}
    (tmp_path / "model.json").write_text(json.dumps(card))
    source = ovsgt.load(tmp_path).frozen.source
    assert len(source(PhotoPass(lambda: Image.new("RGB", (64, 48)))).scores)
    assert source.params.model == str(tmp_path / "detector")


def test_the_shipped_model_is_small_and_knows_who_rides_whom():
    model = ovsgt.load()
    assert sum(path.stat().st_size for path in model.folder.iterdir()) < 25e6
    boxes = [[80, 20, 160, 200], [40, 110, 260, 290]]
    graph = model.predict(None, boxes=boxes, labels=["person", "horse"], size=(300, 300))
    assert [(r.subject, r.object) for r in graph.relations] == [(0, 1)]
    assert graph.relations[0].predicate in ("riding", "on")
    unfitting = {"predicates": ["eating", "printed on"], "size": (300, 300)}
    assert not model.predict(None, boxes=boxes, labels=["person", "horse"], **unfitting).relations
