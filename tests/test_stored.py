"""What users stored must open in every later release. Never regenerate `stored/`; add to it."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ovsgt
from ovsgt.data.formats.jsonl import read_records
from ovsgt.detection.detr import Sighting
from ovsgt.model.network import FORMAT_VERSION
from ovsgt.prediction.given import given_boxes
from ovsgt.prediction.model import Request

STORED = Path(__file__).parent / "stored"


def graphs_of(folder, words):
    """Given boxes, and detected boxes, from features that need no detector."""
    model = ovsgt.load(folder)
    model._word_cache.embed = lambda words, _: [np.cos(np.arange(24)) / 12**0.5 for _ in words]
    given = given_boxes(next(read_records(STORED / "boxes.jsonl")), None, "boxes")
    features = (np.arange(6 * 1115).reshape(6, -1) ** 2 % 251).astype(np.uint8)
    seen = Sighting(given.boxes, np.float32([0.9] * 6), np.arange(6), features, features)
    photo = Image.new("RGB", (400, 300))
    return [
        model.describe("a", photo, seen, given, Request(predicates=words, top=30)).to_dict(),
        model.describe("a", photo, seen, None, Request(top=5)).to_dict(),
    ]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_gives_the_same_scores_and_takes_new_words(version):
    """All versions hold one model. How a new word is scored is the release's, not the folder's."""
    folder, stored = (
        STORED / f"model-v{version}",
        json.loads((STORED / "model-v1.json").read_text()),
    )
    assert json.loads((folder / "model.json").read_text())["format_version"] == version
    for found, expected in zip(graphs_of(folder, ("on", "holding")), stored, strict=True):
        near = {
            key: [row | {"score": pytest.approx(row["score"], rel=1e-3)} for row in expected[key]]
            for key in ("objects", "relations")
        }
        trained = [row for row in near["relations"] if row["predicate"] != "feeding"]
        assert found["objects"] == near["objects"]
        assert trained and all(row in found["relations"] for row in trained)
    scores = [row["score"] for row in graphs_of(folder, ("feeding",))[0]["relations"]]
    assert len(scores) == 30 and 1 > scores[0] > scores[-1] >= 0


def test_the_shipped_model_is_small_and_knows_who_rides_whom():
    model = ovsgt.load()
    assert sum(path.stat().st_size for path in model.folder.iterdir()) < 15e6
    boxes = [[80, 20, 160, 200], [40, 110, 260, 290]]
    graph = model.predict(None, boxes=boxes, labels=["person", "horse"], size=(300, 300))
    assert [(r.subject, r.object) for r in graph.relations] == [(0, 1)]
    assert graph.relations[0].predicate in ("riding", "on")
    unfitting = {"predicates": ["eating", "printed on"], "size": (300, 300)}
    assert not model.predict(None, boxes=boxes, labels=["person", "horse"], **unfitting).relations
