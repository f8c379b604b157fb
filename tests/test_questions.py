"""`score`, `ask` and `search`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import ovsgt
from ovsgt.cli import app
from ovsgt.data.formats.records import Object, Relation
from ovsgt.prediction import glimpses
from ovsgt.runtime import files
from tests.helpers import random_boxes, read_lines, write_lines
from tests.test_predict import LAYOUT, PHOTO


@pytest.fixture
def model(trained):
    return ovsgt.load(trained.folder / "model", precision="fp32")


def test_score_has_what_predict_shows_and_keeps_the_order_of_its_phrases(model):
    phrases = ["On", "holding", "on", "admiring"]
    table = model.score(PHOTO, **LAYOUT, predicates=phrases)
    assert table.shape == (6, 6, 4) and (table[..., 0] == table[..., 2]).all()
    assert not table.diagonal().any()
    relations = model.predict(PHOTO, **LAYOUT, predicates=phrases, min_score=0).relations
    assert len(relations) == 30
    for r in relations:
        assert r.score == pytest.approx(table[r.subject, r.object].max(), rel=1e-3)


@pytest.mark.parametrize("count", [0, 1, 40])
def test_score_judges_every_pair_however_far_apart(model, count):
    boxes = random_boxes(np.random.default_rng(0), count)
    table = model.score(None, boxes=boxes, labels=["cup"] * count, size=(100, 100), predicates="on")
    assert np.count_nonzero(table) == count * (count - 1) and table.shape == (count, count, 1)


def test_a_negation_is_refused(model):
    for call in (
        lambda: model.predict(PHOTO, predicates="on, not wearing"),
        lambda: model.score(PHOTO, **LAYOUT, predicates=["doesn't hold"]),
        lambda: model.ask(PHOTO, "person", "without", "cup"),
    ):
        with pytest.raises(ovsgt.InputError, match="cannot judge a negation"):
            call()


def test_ask_is_the_chance_of_the_likeliest_subject(trained, model):
    model.settings = replace(model.settings, shown_object_score=0)
    answer = model.answer(PHOTO, "Person", "holding", "cup")
    assert answer.subjects and {s.object.label for s in answer.subjects} == {"person"}
    chance = max(s.score * s.object.score for s in answer.subjects)
    assert model.ask(PHOTO, "person", "holding", "cup") == pytest.approx(chance, rel=1e-3)
    assert 0 < chance < 1 and answer.subjects[0].partner.label == "cup"
    assert 0 < model.ask(PHOTO, "person", "above", "person") < 1
    arguments = ["ask", str(PHOTO), "person, holding, cup", f"--model={model.folder}", "--json"]
    printed = json.loads(CliRunner().invoke(app, arguments).stdout)
    assert printed["chance"] == pytest.approx(chance, rel=0.2)
    with pytest.raises(ovsgt.InputError, match="each as text"):
        model.ask(PHOTO, "person", " ", "cup")


def test_a_graph_lists_each_subject_with_or_without_a_relation():
    objects = [Object(label=name, box=(0, 0, 1, 1)) for name in ("worker", "helmet", "worker")]
    relations = [Relation(2, "wearing", 1, 0.8), Relation(0, "near", 1, 0.9)]
    graph = ovsgt.SceneGraph("a", 9, 9, objects, relations)
    assert graph.each("Worker", "wearing", "helmet") == {0: 0, 2: 0.8}


@pytest.fixture
def run(tmp_path):
    graphs = {
        "couch": ("dog", "lying on", "couch"),
        "beside": ("dog", "behind", "sofa"),
        "reversed": ("sofa", "under", "dog"),
        "horse": ("man", "riding", "horse"),
        "passive": ("man", "ridden by", "horse"),
    }
    records = [
        {
            "image": name,
            "objects": [{"label": label, "box": [0, 0, 9, 9]} for label in (s, o)],
            "relations": [{"subject": 0, "predicate": p, "object": 1, "score": 0.8}],
        }
        for name, (s, p, o) in graphs.items()
    ]
    return write_lines(tmp_path / "out/graphs.jsonl", records).parent


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("dog, laying on, sofa", ["couch", "beside", "reversed"]),
        (", rides,", ["horse"]),
        ("Horse", ["horse", "passive"]),
        ("zebra, , toilet", []),
    ],
)
def test_search_goes_by_meaning_and_loads_no_model_for_known_words(run, query, found, monkeypatch):
    monkeypatch.setattr("ovsgt.prediction.model.load", None)
    assert [hit.graph.image for hit in ovsgt.search(run, query)] == found


def test_search_writes_its_hits_and_never_over_a_folder(run, tmp_path):
    arguments = ["search", str(run), "dog", "--top=2", f"--out={tmp_path / 'hits'}"]
    assert CliRunner().invoke(app, arguments).stdout == "1.0000  couch\n1.0000  beside\n"
    assert len(read_lines(tmp_path / "hits/graphs.jsonl")) == 2
    assert b"lying on" in (tmp_path / "hits/index.html").read_bytes()
    assert "not empty" in CliRunner().invoke(app, arguments).output
    assert "any part left blank" in CliRunner().invoke(app, ["search", str(run), "a, b"]).output


def test_the_boxes_alone_decide_spatial_phrases(model):
    boxes = [[0, 100, 50, 200], [60, 100, 110, 200], [300, 0, 350, 40]]
    phrases = ["to the left of", "right of", "next to", "below"]
    table = model.score(None, boxes=boxes, labels=["cup"] * 3, size=(400, 300), predicates=phrases)
    found = {(s, phrases[p], o) for s, o, p in np.argwhere(table > 0.5).tolist()}
    lefts = [(0, 1), (0, 2), (1, 2)]
    assert found == {
        *((s, "to the left of", o) for s, o in lefts),
        *((o, "right of", s) for s, o in lefts),
        *[(0, "next to", 1), (1, "next to", 0), (0, "below", 2), (1, "below", 2)],
    }


def test_search_finds_what_was_only_glimpsed(run):
    seen = {"horse": {"couch": 0.1, "zebra": 0.001}, "gone": {"zebra": 0.9}}
    files.save(run / glimpses.FILE, glimpses.Glimpses.of(seen))
    assert [hit.graph.image for hit in ovsgt.search(run, "sofa")][-1] == "horse"
    assert not ovsgt.search(run, "zebra")


def test_the_shipped_model_knows_inflections_and_passives():
    boxes, labels = [[80, 20, 160, 200], [40, 110, 260, 290]], ["person", "horse"]
    phrases = ["riding", "rides", "ridden by", "eating"]
    table = ovsgt.load().score(
        None, boxes=boxes, labels=labels, size=(300, 300), predicates=phrases
    )
    assert table[0, 1, :2].min() > 0.25 > 5 * table[0, 1, 2:].max()
    assert table[1, 0, 2] > 0.25 > 5 * table[1, 0, 0]
