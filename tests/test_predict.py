"""The Python interface."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import ovsgt
from ovsgt.core.scenes import TEST
from ovsgt.data.formats.records import to_records
from ovsgt.decoding.ranking import Ranking
from ovsgt.decoding.selection import sure_objects, sure_relations
from ovsgt.evaluation.run import EvaluateParams, Evaluator
from tests import tiny
from tests.helpers import CPU, DEMO, random_boxes, read_lines, section

PHOTO = DEMO / "images" / "test-000.png"
TRUTH = read_lines(DEMO / "test.jsonl")[0]
LAYOUT = {
    "boxes": [o["box"] for o in TRUTH["objects"]],
    "labels": [o["label"] for o in TRUTH["objects"]],
}


@pytest.fixture
def model(trained):
    return ovsgt.load(trained.folder / "model", precision="fp32")


def triplets(graph):
    def end(index):
        return graph.objects[index].label, *np.round(graph.objects[index].box, 2)

    return [(end(r.subject), r.predicate, end(r.object)) for r in graph.relations]


def test_predict_and_evaluate_rank_the_same_relations(trained, model):
    params, made = section(EvaluateParams, "evaluate"), {}
    evaluator = Evaluator(trained.dataset, trained.text, model.network, params, CPU)
    evaluator.split(
        TEST, keep=lambda task, p: made.setdefault(task, next(to_records(p.scenes, p.scores)))
    )
    options = {
        "predicates": trained.dataset.annotations.predicates,
        "balance": params.balance,
        "top": 15,
    }
    for task, given in ("predcls", LAYOUT), ("sgcls", {"boxes": LAYOUT["boxes"]}), ("sgdet", {}):
        best = {(r.subject, r.object): r for r in reversed(made[task].relations)}
        made[task].relations = sorted(best.values(), key=lambda r: -r.score)[:15]
        graph = model.predict(PHOTO, **given, **options)
        assert len(graph.relations) > 10 and triplets(graph) == triplets(made[task])
        assert [r.score for r in graph.relations] == pytest.approx(
            [r.score for r in made[task].relations], rel=1e-3
        )


def test_a_path_an_image_and_an_array_give_the_same_graph(model):
    image = Image.open(PHOTO)
    array = np.asarray(image.convert("RGB"))
    graphs = [model.predict(x, top=5) for x in (PHOTO, str(PHOTO), image, array, array / 255)]
    assert all(graph.relations == graphs[0].relations for graph in graphs)


def test_a_graph_prints_draws_and_converts(model):
    graph = model.predict(None, **LAYOUT, size=(400, 300), top=3)
    first, record = graph.relations[0], json.loads(json.dumps(graph.to_dict()))
    assert [o["box"] for o in record["objects"]] == LAYOUT["boxes"]
    assert record["relations"][0] == {
        name: getattr(first, name) for name in ("subject", "predicate", "object", "score")
    }
    assert f"→ {first.predicate} →" in str(graph).splitlines()[1]
    assert graph.to_pandas().loc[0, "subject"] == LAYOUT["labels"][first.subject]
    assert graph.to_networkx()[first.subject][first.object][0]["predicate"] == first.predicate
    assert graph._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_objects_give_no_relations(model, count):
    graph = model.predict(PHOTO, boxes=LAYOUT["boxes"][:count])
    assert len(graph.objects) == count and str(graph).endswith("no relations found")


def test_any_names_and_none_may_be_mixed(model):
    graph = model.predict(
        PHOTO, boxes=LAYOUT["boxes"][:3], labels=[" Oak_Tree", None, "person"], top=6
    )
    assert [o.score == 1 for o in graph.objects] == [True, False, True]
    assert graph.objects[0].label == "oak tree" and graph.objects[1].label in model.card.names


def test_the_text_encoder_is_loaded_only_for_words_never_met(trained, model, monkeypatch):
    first = model.predict(PHOTO, predicates=["Parked_in-front of", "on"], top=20)
    monkeypatch.setattr("ovsgt.encoders.word_cache.TextEncoder", None)
    again = ovsgt.load(trained.folder / "model", precision="fp32")
    assert again.predict(PHOTO, predicates="parked in front of,on", top=20) == first
    assert {r.predicate for r in again.predict(PHOTO, predicates=["holding"], top=3).relations} == {
        "holding"
    }


def test_many_boxes_and_many_words(model):
    vectors = np.random.default_rng(0).normal(size=(20_000, model.card.text_width))
    model._word_cache.embed = lambda words, _: list(vectors[: len(words)])
    boxes, words = random_boxes(np.random.default_rng(0), 500), [f"word {n}" for n in range(20_000)]
    graph = model.predict(
        None, boxes=boxes, labels=["cup"] * 500, size=(100, 100), predicates=words, top=300
    )
    assert len(graph.relations) == 300


def test_a_moved_model_carries_its_own_detector_and_refuses_another(trained, model, tmp_path):
    moved = Path(shutil.copytree(trained.folder / "model", tmp_path / "elsewhere"))
    assert ovsgt.load(moved, precision="fp32").predict(PHOTO, top=3) == model.predict(PHOTO, top=3)
    tiny.detector(moved / "detector", seed=1)
    with pytest.raises(ovsgt.InputError, match="not those that the model was trained with"):
        ovsgt.load(moved).predict(PHOTO)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (None, {}, "give a photo"),
        (None, LAYOUT, r"give size=\(width, height\)"),
        (None, {"boxes": LAYOUT["boxes"], "size": (400, 300)}, "give labelled boxes"),
        (PHOTO, LAYOUT | {"size": (40, 30)}, "photo is 400×300"),
        (PHOTO, LAYOUT | {"labels": ["one"]}, "N labels"),
        (PHOTO, {"boxes": [[1, 2, 3]]}, r"boxes \[N, 4\]"),
        (PHOTO, {"boxes": [[1, 2, 3, np.nan]]}, r"boxes \[N, 4\]"),
        (PHOTO, {"boxes": [[0.1, 0.1, 0.5, 0.5]]}, "fractions"),
        (PHOTO, {"boxes": [[100, 100, 20, 20]]}, "width, height"),
        (PHOTO, {"predicates": [" "]}, "the list is empty"),
        (PHOTO, {"top": 0}, "predict.top is 0"),
        (np.zeros((3, 9, 9)), {}, "height × width × 3"),
        ("absent.jpg", {}, "absent.jpg: no such photo"),
    ],
)
def test_mistakes_are_named(model, image, options, message):
    with pytest.raises(ovsgt.InputError, match=message):
        model.predict(image, **options)


def test_the_default_shows_each_thing_once_and_under_a_name_that_it_is_sure_of(model, monkeypatch):
    # A sure person whom the namer doubts, the same box again, half of it, a sure tree, and a stray.
    boxes = np.float32(
        [[0, 0, 50, 99], [0, 0, 50, 95], [0, 0, 50, 40], [60, 0, 99, 99], [0, 0, 9, 9]]
    )
    named = [("cup", 0.4), ("kite", 0.7), ("person", 0.7), ("tree", 0.95), ("ball", 0.1)]
    beliefs = torch.full((5, len(model.card.names)), 0.005)
    for row, (name, belief) in enumerate(named):
        beliefs[row, model.card.names.index(name)] = belief
    beliefs[0, model.card.names.index("ball")] = 0.3
    monkeypatch.setattr(model.network, "name", lambda *_, **__: beliefs)
    nodes = model._nodes(
        (100, 100), boxes, np.float32([0.99, 0.1, 0.1, 0.9, 0.1]), np.zeros((5, 1027), np.uint8)
    )
    objects = sure_objects(model.network, nodes, np.zeros(5, dtype=int))
    assert [model.card.names[label] for label in objects.labels] == ["person", "tree"]
    assert objects.nodes.boxes.tolist() == boxes[[0, 3]].tolist()


def test_the_default_shows_confident_relations_that_add_something():
    relations = np.array([[0, 0, 1], [1, 1, 0], [1, 0, 2], [0, 2, 2], [4, 0, 1], [3, 0, 2]])
    ranking = Ranking(np.array([0, 6]), relations, np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.001]))
    assert sure_relations(ranking, [0, 1, 2, 3, 0], None) == [0, 2]
    assert sure_relations(ranking, [0, 1, 2, 3, 0], 0) == [0, 2, 5]
