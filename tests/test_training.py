import re

import numpy as np
import pytest
import torch
import yaml

from ovsgt.core.boxes import iou
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import TEST
from ovsgt.evaluation.report import confusions, headline
from ovsgt.runtime.device import autocast
from ovsgt.training import loop
from ovsgt.training.examples import RelationExamples
from ovsgt.training.objective import RelationObjective
from ovsgt.training.run import hold_out, new_network
from tests.helpers import (
    CPU,
    REPOSITORY,
    Workspace,
    cores,
    recipe,
    same_weights,
    settings,
    small_demo,
)

PLAIN = {"train.flip": 0, "train.hide_features": 0}
PLAIN |= {"train.predicted_names": 0, "train.flip_eigenvectors": 0, "model.dropout": 0}


def first_examples(workspace, overrides, images=8, dist=CPU):
    chosen = recipe(PLAIN | overrides)
    network = new_network(workspace.dataset, workspace.text, workspace.head, chosen, dist)
    named = np.zeros(len(workspace.dataset.boxes), dtype=int)
    examples = RelationExamples(workspace.dataset, network.card, named, chosen.train, dist)
    objective = RelationObjective(
        network, chosen.loss, network.predicates[:0], chosen.train.compile
    )
    return objective, examples.example(dist.share(np.arange(images)), np.random.default_rng(0))


def evaluate(workspace, network, dist=CPU, **changes):
    return workspace.evaluator(network, dist, **changes).split(TEST)


@torch.compiler.set_stance(force_backend="aot_eager")
def test_a_compiled_step_has_the_same_loss_and_gradient(workspace):
    """The step is traced as for the compiler. Building its C++ would take minutes."""
    found = []
    for compiled in False, True:
        objective, example = first_examples(workspace, {"train.compile": compiled})
        sums, _ = objective(*example)
        sums.sum().backward()
        found.append([sums, *(w.grad for w in objective.network.transformer.parameters())])
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-3)


def test_a_short_epoch_draws_other_images_each_time(workspace, network):
    params = recipe({"train.epoch_size": 8}).train
    examples = RelationExamples(workspace.dataset, network.card, np.empty(0), params, CPU)
    examples.example = lambda images, _: images.tolist()
    assert examples.steps == 1 and len(examples[0]) == 8
    assert len({image for step in range(20) for image in examples[step]}) == 21


def test_the_model_beats_the_frequency_baseline(tmp_path):
    workspace = Workspace.build(small_demo(tmp_path, sizes=(160, 20, 40)))
    network, history = workspace.train(
        {"train.epochs": 8, "model.width": 32, "naming.min_steps": 150}
    )
    results = evaluate(workspace, network)
    assert history[-1]["loss"] < history[0]["loss"] / 2
    for task in "predcls", "sgcls":
        assert results[task].model["R@20"] > max(results[task].baseline["R@20"] + 10, 80)
    assert 5 < results["sgdet"].model["R@100"] <= results["sgdet"].ceilings["pruning"] < 50
    table = confusions(results["predcls"])
    assert table[table["truth"] == table["predicted"]]["percent"].mean() > 80


def test_the_seed_decides_the_weights(workspace):
    first, again, other = (workspace.train({"train.seed": seed})[0] for seed in (1, 1, 2))
    assert same_weights(first, again)
    assert not same_weights(first, other)


def test_changing_test_labels_changes_no_weight(workspace, tmp_path):
    def relabel(split, record):
        if split == "test":
            record["objects"][0]["label"] = "aardvark"
            record["relations"][1:] = [{"subject": 1, "predicate": "abutting", "object": 0}]

    # The generated detections depend on labels, as real ones do not; so they are shared.
    changed = Workspace.build(
        small_demo(tmp_path / workspace.folder.name, relabel), workspace.folder
    )
    (a, history), (b, same_history) = workspace.train(), changed.train()
    assert same_weights(a, b)
    assert (a.card, history) == (b.card, same_history)


@pytest.mark.parametrize("negatives", [False, True])
def test_swapping_held_out_predicates_changes_no_weight(workspace, tmp_path, negatives):
    def swap(split, record):
        for relation in record["relations"]:
            other = {"left of": "holding", "holding": "left of"}
            relation["predicate"] = other.get(relation["predicate"], relation["predicate"])

    overrides = {"train.holdout": ["left of", "holding"], "loss.held_out_negatives": negatives}
    a, history = workspace.train(overrides)
    b, same_history = Workspace.build(small_demo(tmp_path, swap)).train(overrides)
    assert same_weights(a, b)
    assert history == same_history
    assert "holding" not in a.card.predicates


def test_no_true_label_reaches_sgcls_and_no_true_box_reaches_sgdet(workspace, network, tmp_path):
    def predictions(space):
        made = {}
        space.evaluator(network).split(
            TEST, keep=lambda task, p: made.update({task: p.scores.tolist()})
        )
        return made

    def rename(split, record):
        if split == "test":
            record["objects"] = [item | {"label": "ball"} for item in record["objects"]]
            record["relations"] = record["relations"][:1]

    def move(split, record):
        for item in record["objects"]:
            item["box"][0] += 3

    plain, detections = predictions(workspace), workspace.folder
    for edit, unchanged in (rename, {"sgcls", "sgdet"}), (move, {"sgdet"}):
        edited = predictions(
            Workspace.build(small_demo(tmp_path / edit.__name__, edit), detections)
        )
        assert {task for task in plain if plain[task] == edited[task]} == unchanged


@pytest.mark.parametrize("flip", [0, 1])
def test_a_flip_mirrors_boxes_and_swaps_left_and_right(workspace, flip):
    objective, (batch, _, chosen, targets) = first_examples(workspace, {"train.flip": flip})
    first_box = workspace.dataset.boxes[0, [0, 2]] / 400
    assert batch.boxes[0, [0, 2]].tolist() == pytest.approx(
        1 - first_box[::-1] if flip else first_box
    )
    labelled = chosen[: len(targets)]
    leftward = batch.boxes[batch.subjects[labelled], 0] < batch.boxes[batch.objects[labelled], 0]
    for word, expected in ("left of", True), ("right of", False):
        rows = targets[:, objective.network.card.predicates.index(word)] > 0
        assert set(leftward[rows].tolist()) == {expected}


def test_a_held_out_pair_is_neither_positive_nor_negative(workspace):
    _, (_, _, every, targets) = first_examples(workspace, {})
    _, (_, _, chosen, fewer) = first_examples(workspace, {"train.holdout": ["kicking"]})
    assert set(every.tolist()) >= set(range(8 * 30))  # Every edge of the annotated graphs.
    assert len(every) - len(chosen) == len(targets) - len(fewer) > 0


def test_detected_graphs_are_labelled_through_the_matching(workspace):
    """The generated detections copy some annotated boxes, at 0.99 of their corners."""
    objective, (batch, labels, chosen, targets) = first_examples(workspace, {})
    card, found = objective.network.card, set()
    for edge, target in zip(chosen.tolist(), targets, strict=False):
        ends = batch.subjects[edge], batch.objects[edge]
        graph = int(torch.searchsorted(batch.offsets, ends[0], right=True)) - 1
        record = cores("train")[graph % 8]
        true = np.array([item["box"] for item in record["objects"]])
        s, o = (iou(batch.boxes[n].numpy() * [400, 300, 400, 300], true).argmax() for n in ends)
        relation = {"subject": s, "predicate": card.predicates[target.argmax()], "object": o}
        assert relation in record["relations"]
        assert [card.names[labels[n]] for n in ends] == [
            record["objects"][n]["label"] for n in (s, o)
        ]
        found.add((graph, s, o))
    assert sum(graph < 8 for graph, *_ in found) == 8 * 5 < len(found)


def test_a_share_of_predicates_is_drawn_by_its_own_seed():
    def drawn(**seeds):
        overrides = {f"train.{name}": seed for name, seed in seeds.items()}
        return hold_out(
            list("abcdefghijklmnopqrst"), recipe({"train.holdout": 0.2} | overrides).train
        )

    assert len(drawn()) == 4
    assert drawn(seed=5) == drawn() != drawn(holdout_seed=5)


@pytest.mark.parametrize(
    ("holdout", "message"), [(1, "every predicate"), (["no such"], "no no such")]
)
def test_an_impossible_holdout_is_refused(workspace, holdout, message):
    with pytest.raises(InputError, match=message):
        workspace.train({"train.holdout": holdout})


def test_predicate_embeddings_train_only_on_request(workspace, network):
    assert not network.tuning.any()
    assert workspace.train({"train.tune_predicates": True})[0].tuning.any()


def test_the_epoch_with_the_best_validation_is_kept(workspace, monkeypatch):
    seen = []

    def rate(network, *_):
        seen.append(network.transformer.project.weight.detach().clone())
        return [1.0, 3.0, 2.0][len(seen) - 1]

    monkeypatch.setattr("ovsgt.training.run.validation_recall", rate)
    kept = workspace.train({"train.epochs": 3})[0].transformer.project.weight
    assert [kept.equal(weight) for weight in seen] == [False, True, False]


def test_averaging_gives_the_weighted_mean_of_the_plain_run_s_steps(workspace, monkeypatch):
    steps = []
    monkeypatch.setattr(
        "ovsgt.training.run.validation_recall",
        lambda network, *_: steps.append(network.transformer.project.weight.detach().clone()) or 0,
    )
    overrides = {"train.epochs": 3, "train.batch_size": 64, "naming.context_rounds": 0}
    workspace.train(overrides | {"train.average": False})
    expected = (1 * steps[0] + 5 * steps[1] + 15 * steps[2]) / 21
    averaged = workspace.train(overrides | {"train.average": True})[0].transformer.project.weight
    torch.testing.assert_close(averaged, expected)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_keeps_losses_and_similarities_in_fp32(workspace, precision):
    objective, example = first_examples(workspace, {})
    transformer, types = objective.network.transformer, {}
    transformer.fuse.register_forward_hook(lambda _m, _i, out: types.update(fuse=out.dtype))
    exact = objective(*example)[0]
    fused = torch.randn(5, 16)
    cosines = transformer.cosines(fused, objective.network.seen_vectors())
    with autocast(precision, CPU.device):
        sums, _ = objective(*example)
        assert transformer.cosines(fused, objective.network.seen_vectors().float()).equal(cosines)
    assert types["fuse"] != torch.float32 == sums.dtype
    torch.testing.assert_close(sums, exact, rtol=0.03, atol=0.03)
    assert np.isfinite(workspace.train({"train.precision": precision})[1][-1]["loss"])


def test_a_non_finite_loss_stops_training(workspace):
    with pytest.raises(InputError, match="not finite"):
        workspace.train({"train.learning_rate": 1e30})


@pytest.mark.parametrize("stop", [2, 5, 8, 11])
def test_a_resumed_run_equals_an_undisturbed_one(workspace, monkeypatch, stop):
    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 2)
    short = {"naming.min_steps": 0}
    whole, history = workspace.train(short)
    backward, steps = loop.backward, []

    def failing(*arguments):
        steps.append(None)
        if len(steps) == stop:
            raise KeyboardInterrupt
        return backward(*arguments)

    monkeypatch.setattr(loop, "backward", failing)
    with pytest.raises(KeyboardInterrupt):
        workspace.train(short)
    resumed, same_history = workspace.train(short, keep=True)
    assert same_weights(resumed, whole)
    assert same_history == history
    assert len(steps) <= 11 + 2  # Two steps of names, three of context, six of relations.


@pytest.mark.parametrize(
    ("missing", "counts"),
    [("t*-003.png", [7, 6, 6]), ("test-*", [7]), ("train-*", [7])],
)
def test_photo_tasks_count_the_test_images_that_have_a_photo(tmp_path, missing, counts):
    for photo in small_demo(tmp_path).glob(f"images/{missing}"):
        photo.unlink()
    workspace = Workspace.build(tmp_path, missing_photos="allow")
    figures = headline(evaluate(workspace, workspace.train()[0]))
    assert [task["images"] for task in figures.values()] == counts


@pytest.mark.parametrize("layers", [1, 2])
def test_dropping_edges_out_of_reach_changes_no_loss(tmp_path, monkeypatch, layers):
    workspace = Workspace.build(small_demo(tmp_path), graph={"k": 2})
    objective, pruned = first_examples(workspace, {"model.layers": layers})
    monkeypatch.setattr("ovsgt.training.examples._within_reach", lambda batch, *_: batch)
    _, whole = first_examples(workspace, {"model.layers": layers})
    assert len(pruned[0].subjects) < len(whole[0].subjects)
    torch.testing.assert_close(objective(*pruned), objective(*whole))


def test_training_starts_from_a_model_that_knew_other_words(workspace, network, tmp_path):
    def reword(split, record):
        record["objects"][0]["label"] = "oak"
        record["relations"][0]["predicate"] = "admiring"

    workspace.save(network, tmp_path / "start")
    workspace = Workspace.build(small_demo(tmp_path / "data", reword))
    overrides = {"train.init": str(tmp_path / "start"), "train.epochs": 1}
    tuned, history = workspace.train(overrides)
    assert "oak" in tuned.card.names and "admiring" in tuned.card.predicates
    assert history[0]["loss"] < workspace.train({"train.epochs": 1})[1][0]["loss"] - 1
    with pytest.raises(InputError, match=r"needs model\.width to be 16"):
        workspace.train(overrides | {"model.width": 32})


def test_the_paper_preset_trains_and_is_what_the_comments_promise(workspace):
    lines = (REPOSITORY / "presets" / "paper.txt").read_text().splitlines()
    overrides = {name: yaml.safe_load(v) for name, v in (line[3:].split("=") for line in lines)}
    marked = re.findall(r"^  (\w+):.*Paper:", (REPOSITORY / "params.yaml").read_text(), re.M)
    kept = {"model", "precision", "epochs"}
    assert {name.partition(".")[2] for name in overrides} == set(marked) - kept
    scoring = {name[9:]: value for name, value in overrides.items() if name.startswith("evaluate.")}
    network, history = workspace.train(overrides | {"train.holdout": ["under"], "train.epochs": 8})
    assert history[-1]["loss"] < history[0]["loss"] / 2
    assert evaluate(workspace, network, **scoring)["predcls"].model["seen-R@100"] > 10


def test_a_handful_of_photos_is_enough_to_name_distinct_things(tmp_path):
    workspace = Workspace.build(small_demo(tmp_path, sizes=(4, 3, 7)))
    naming = {f"naming.{name}": value for name, value in settings()["naming"].items()}
    network, _ = workspace.train(naming)
    images = workspace.dataset.annotations.split(TEST)
    beliefs = network.name(workspace.dataset.nodes(images).batch(), detected=False)
    assert beliefs.argmax(dim=1).tolist() == workspace.dataset.true_labels(images).tolist()
    assert beliefs.amax(dim=1).mean() > 0.9
