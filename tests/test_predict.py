"""The Python interface."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import ovsgt
from ovsgt.core.scenes import TEST
from ovsgt.data.formats.records import to_records
from ovsgt.decoding.params import DecodingParams
from ovsgt.decoding.settings import write_settings
from ovsgt.detection.detr import Detr
from ovsgt.evaluation.run import EvaluateParams
from tests import tiny
from tests.helpers import DEMO, cores, count_calls, random_boxes, section

PHOTO = DEMO / "images" / "test-000.png"
TRUTH = cores("test")[0]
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


@pytest.mark.parametrize("changes", [{}, {"balance": 2, "frequency_share": 0, "max_objects": 9}])
def test_predict_decodes_as_the_model_was_evaluated(trained, tmp_path, changes):
    changes = changes | {"same_name_iou": 0.7}  # The tiny detector's boxes are much alike.
    folder = Path(shutil.copytree(trained.folder / "model", tmp_path / "model"))
    write_settings(folder, section(EvaluateParams, "evaluate", **changes), {})
    model, made = ovsgt.load(folder, precision="fp32"), {}
    evaluator = trained.evaluator(model.network, **changes)
    evaluator.split(
        TEST, keep=lambda task, p: made.setdefault(task, next(to_records(p.scenes, p.scores)))
    )
    words = trained.dataset.annotations.predicates
    for task, given in ("predcls", LAYOUT), ("sgcls", {"boxes": LAYOUT["boxes"]}), ("sgdet", {}):
        best = {(r.subject, r.object): r for r in reversed(made[task].relations)}
        made[task].relations = sorted(best.values(), key=lambda r: -r.score)[:15]
        graph = model.predict(PHOTO, **given, predicates=words, top=15)
        assert len(graph.relations) > 10 and triplets(graph) == triplets(made[task])
        assert [r.score for r in graph.relations] == pytest.approx(
            [r.score for r in made[task].relations], rel=1e-3
        )


def test_evaluate_measures_what_predict_shows(trained, model, monkeypatch):
    usual = DecodingParams.for_display  # The tiny model is never as sure as its threshold asks.
    monkeypatch.setattr(DecodingParams, "for_display", lambda p: replace(usual(p), min_score=2e-3))
    data = trained.dataset.annotations
    photos = [trained.folder / data.photos[image] for image in data.split(TEST)]
    shown = [len(model.predict(p, predicates=data.predicates).relations) for p in photos]
    display = trained.evaluator(model.network).split(TEST)["sgdet"].display
    assert display["relations a photo"] == pytest.approx(np.mean(shown)) and sum(shown)


def test_the_settings_of_other_weights_are_passed_over(trained, tmp_path):
    folder = trained.save(trained.train()[0], tmp_path / "model")
    write_settings(folder, section(EvaluateParams, "evaluate", tde=True), {})
    assert ovsgt.load(folder).settings.tde
    for name in "model.json", "model.safetensors":
        shutil.copy(trained.folder / "model" / name, folder)
    assert not ovsgt.load(folder).settings.tde


def test_a_path_an_image_and_an_array_give_the_same_graph(model):
    image = Image.open(PHOTO)
    array = np.asarray(image.convert("RGB"))
    graphs = [model.predict(x, top=5) for x in (PHOTO, str(PHOTO), image, array, array / 255)]
    assert all(graph.relations == graphs[0].relations for graph in graphs)


def test_bytes_and_open_files_give_the_same_graph(model):
    with PHOTO.open("rb") as file:
        graphs = [model.predict(x, top=5) for x in (PHOTO, PHOTO.read_bytes(), file)]
    assert graphs[0].relations == graphs[1].relations and graphs[0] == graphs[2]
    with PHOTO.open() as file, pytest.raises(ovsgt.InputError, match='open it with "rb"'):
        model.predict(file)
    with pytest.raises(ovsgt.InputError, match="not a readable photo"):
        model.predict(b"no photo")


def test_several_photos_share_batches_and_give_what_each_does_alone(headed, monkeypatch):
    model = ovsgt.load(headed.folder / "model", precision="fp32")
    photos = [Image.open(DEMO / f"images/test-00{n}.png") for n in range(4)]
    photos[1] = photos[1].rotate(90, expand=True)
    alone = [model.predict(photo, top=5) for photo in photos]
    monkeypatch.setattr("ovsgt.detection.passes.CPU_BATCH", 3)
    looks = count_calls(monkeypatch, Detr, "forward")
    together = model.predict(source := iter(photos), top=5)
    first = next(together)
    assert len(looks) == 2 and list(source) == photos[3:]
    for graph, expected in zip([first, *together], alone[:3], strict=True):
        scores = ([r.score for r in g.relations] for g in (graph, expected))
        assert next(scores) == pytest.approx(next(scores), rel=0.05)
    assert model.predict(tuple(photos[3:]), top=5) == alone[3:] and model.predict([]) == []


@pytest.mark.parametrize("colour", [(8, 8, 8), (255, 255, 255), (0, 177, 64)])
def test_a_blank_frame_has_no_objects_but_one_with_a_speck_is_looked_at(headed, colour):
    model, name = ovsgt.load(headed.folder / "model"), LAYOUT["labels"][0]
    noise = np.random.default_rng(0).normal(0, 4, (480, 640, 3))
    frame = (noise + colour).clip(0, 255).astype(np.uint8)
    assert not model.predict(frame, top=5).objects and not model.predict(frame).objects
    assert model.ask(frame, name, "on", name) == 0
    assert len(model.predict(frame, **LAYOUT, top=5).relations) == 5
    frame[200:216, 300:316] ^= 128
    assert model.predict(frame, top=5).objects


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
    model.vocabulary.words.embed = lambda words, _: list(vectors[: len(words)])
    boxes, words = random_boxes(np.random.default_rng(0), 500), [f"word {n}" for n in range(20_000)]
    graph = model.predict(
        None, boxes=boxes, labels=["cup"] * 500, size=(100, 100), predicates=words, top=300
    )
    assert len(graph.relations) == 300


def test_a_moved_model_carries_its_own_detector_and_refuses_another(trained, model, tmp_path):
    moved = Path(shutil.copytree(trained.folder / "model", tmp_path / "elsewhere"))
    assert ovsgt.load(moved, precision="fp32").predict(PHOTO, top=3) == model.predict(PHOTO, top=3)
    tiny.detector(moved / "pretrained" / model.card.detector.revision, seed=1)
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


def test_a_threshold_gives_every_pair_that_reaches_it(model):
    boxes = random_boxes(np.random.default_rng(0), 15)
    layout = {"boxes": boxes, "labels": ["cup", "table", "person"] * 5, "size": (100, 100)}
    every = model.predict(None, **layout, min_score=0).relations
    assert len(every) == 15 * 14
    bar = (every[120].score + every[121].score) / 2
    assert model.predict(None, **layout, min_score=bar).relations == every[:121]


def test_the_shipped_model_seats_everyone_on_the_bench():
    boxes = [[100, 80, 200, 330], [260, 80, 360, 330], [60, 200, 420, 360]]
    labels = ["person", "person", "bench"]
    graph = ovsgt.load().predict(None, boxes=boxes, labels=labels, size=(480, 400))
    seated = {(r.subject, r.object) for r in graph.relations if r.predicate.endswith("on")}
    assert seated == {(0, 2), (1, 2)}


def test_objects_are_returned_with_or_without_a_relation(model):
    alone, related = model.predict(PHOTO, min_score=9), model.predict(PHOTO, min_score=0)
    assert alone.objects and alone.objects == related.objects and not alone.relations


def test_a_moved_model_embeds_new_words_without_the_folder_that_it_was_trained_from(
    trained, tiny_clip, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_clip, "clip")
    text = replace(trained.text, provenance=trained.text.provenance | {"model": "clip"})
    trained.save(replace(trained, text=text).train()[0], Path("model"))
    shutil.rmtree("clip")
    graph = ovsgt.load("model").predict(PHOTO, predicates=["admiring"], top=1)
    assert graph.relations[0].predicate == "admiring"


def test_an_edited_tokenizer_embeds_words_anew(trained, tmp_path):
    def scores():
        graph = ovsgt.load(tmp_path / "model").predict(None, **layout, predicates="ab,", top=5)
        return [relation.score for relation in graph.relations]

    layout = LAYOUT | {"size": (400, 300)}
    shutil.copytree(trained.folder / "model", tmp_path / "model")
    before, (path,) = scores(), tmp_path.glob("model/pretrained/*/tokenizer.json")
    tokenizer = json.loads(path.read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["a"], vocabulary["z"] = vocabulary["z"], vocabulary["a"]
    path.write_text(json.dumps(tokenizer))
    assert scores() != before


def test_a_library_call_prints_nothing(model, capfd):
    model.predict(
        PHOTO, predicates=["admiring"], boxes=torch.tensor([[0.0, 0, 9, 9]]).requires_grad_()
    )
    assert capfd.readouterr() == ("", "")
