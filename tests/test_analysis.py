"""`ovsgt compare` and `explain`, the causes of misses, live curves and the quick cut."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from ovsgt.cli import app
from ovsgt.core import ragged
from ovsgt.core.scenes import TEST, VALIDATION
from ovsgt.evaluation import outcomes
from ovsgt.evaluation.bootstrap import compare
from ovsgt.evaluation.causes import CAUSES, FOUND
from ovsgt.evaluation.outcomes import Outcomes
from ovsgt.project.curves import curves
from ovsgt.project.init import init
from ovsgt.runtime import files
from tests.helpers import (
    Workspace,
    cores,
    detector_params,
    look,
    read,
    settings,
    small_demo,
    write_lines,
)


def simulated(random, images):
    """Two runs. Images differ in how hard they are, and in how much the second run helps."""
    offsets = ragged.to_offsets(random.integers(1, 12, images))
    image = ragged.owners(offsets)
    true = np.minimum(random.geometric(0.3, len(image)), 8) - 1
    ease, help_ = random.normal(size=(2, images))[:, image]
    luck = random.normal(size=len(image)) + ease - 0.2 * true
    found = luck > 0, luck + 0.1 + 0.5 * help_ > 0
    common = {"images": [""] * images, "predicates": list("abcdefgh"), "offsets": offsets}
    ranks = (np.where(hit, 0, 100)[:, None].repeat(2, axis=1) for hit in found)
    return [[Outcomes(**common, true=true, ranks=part)] for part in ranks]


def test_the_interval_covers_the_true_difference_95_times_in_100(monkeypatch):
    monkeypatch.setattr("ovsgt.evaluation.bootstrap.KS", (50,))
    monkeypatch.setattr("ovsgt.evaluation.bootstrap.RESAMPLES", 100)
    random = np.random.default_rng(0)
    true = compare(*simulated(random, 50_000)).metrics
    monkeypatch.setattr("ovsgt.evaluation.bootstrap.RESAMPLES", 500)
    trials = [compare(*simulated(random, 200)).metrics for _ in range(300)]
    for name in "R@50", "mR@50":
        covered = np.mean([t[name].low <= true[name].change <= t[name].high for t in trials])
        assert 0.91 < covered < 0.98, name


def test_a_comparison_has_the_figures_of_evaluate_and_survives_its_file(workspace, network):
    networks = network, workspace.train({"train.epochs": 1})[0]
    results = [workspace.evaluator(n, frequency_share=0).split(TEST)["predcls"] for n in networks]
    parts = {str(n): Outcomes.of(r.truth, r.matches.hits) for n, r in enumerate(results)}
    first, second = outcomes.decode(outcomes.encode(parts)).values()
    assert first.has_truth_of(parts["1"]) and not first.has_truth_of(
        replace(first, true=-first.true)
    )
    found = compare([first], [second])
    for name, difference in found.metrics.items():
        assert difference[:2] == pytest.approx([result.model[name] for result in results])
    changes = [term.change for term in found.predicates.values()]
    assert np.mean(changes) == pytest.approx(found.metrics["mR@50"].change) and changes[0]
    assert compare([first], [first]).metrics["R@50"][2:] == (0, 0)


def test_compare_takes_two_files(tmp_path):
    def predicted(wrong):
        return [
            graph
            | {
                "relations": [
                    r | {"score": 1} for r in graph["relations"] if r["predicate"] != wrong
                ]
            }
            for graph in cores("test")
        ]

    truth = write_lines(tmp_path / "truth.jsonl", cores("test"))
    sides = [str(write_lines(tmp_path / f"{w}.jsonl", predicted(w))) for w in ("on", "none")]
    printed = CliRunner().invoke(app, ["compare", *sides, f"--truth={truth}", "--json"]).stdout
    found = json.loads(printed)["Predictions"]
    assert (
        next(iter(found["predicates"])) == "on" and found["predicates"]["on"]["difference"] == 100
    )
    assert 0 < found["metrics"]["R@50"]["low"] < found["metrics"]["R@50"]["difference"]
    assert '"on"' in CliRunner().invoke(app, ["compare", *sides, f"--truth={truth}"]).stdout
    assert "give --truth" in CliRunner().invoke(app, ["compare", *sides]).output


def test_the_causes_and_the_recall_make_100_and_each_is_what_it_says(tmp_path, network):
    pruned = Workspace.build(small_demo(tmp_path), graph={"k": 1})
    results = pruned.evaluator(network).split(TEST)
    for result in results.values():
        assert sum(result.causes.values()) + result.model["R@50"] == pytest.approx(100)
        wrong = result.matches.causes == list(CAUSES).index("predicate")
        assert (result.matches.said != result.truth.relations[:, 1])[wrong].all()
    given, detected = results["predcls"], results["sgdet"]
    assert given.causes["box"] == given.causes["name"] == given.causes["rank"] == 0
    assert given.causes["pruning"] == pytest.approx(100 - given.ceilings["pruning"]) != 0
    assert (given.matches.said == given.truth.relations[:, 1])[given.matches.causes == FOUND].all()
    assert detected.causes["box"] == pytest.approx(100 - detected.ceilings["boxes"], abs=3) != 0


@pytest.mark.parametrize("has_photo", [True, False])
def test_explain_lists_each_true_relation(trained, tiny_detr, tmp_path, monkeypatch, has_photo):
    root = shutil.copytree(trained.folder, tmp_path / "data")
    if not has_photo:
        (root / "images/test-000.png").unlink()
        Workspace.build(
            look(root, detector_params(tiny_detr), missing_photos="allow"),
            root,
            missing_photos="allow",
        )
    files.save(root / "text.h5", trained.text)
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(settings({"data.root": str(root)})))
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, ["explain", "test-000"], catch_exceptions=False)
    assert done.stdout.startswith("test-000.png, in test: 5 true relations")
    assert done.stdout.count(" → ") == 2 * 5 * (3 if has_photo else 1)
    assert (tmp_path / ".scratch/explain/test-000.jpg").exists() == has_photo
    assert "such as test-00" in CliRunner().invoke(app, ["explain", "test-0000.png"]).output


def test_curves_are_on_disk_after_each_epoch_and_whole_after_a_resume(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init(tmp_path)  # It has no commit yet.
    pipeline = (tmp_path / "dvc.yaml").read_text()
    history = [{"epoch": n, "loss": 1 / n} for n in (1, 2, 4)]
    for start in 1, 3:
        with curves() as log:
            for epochs in range(start, 4):
                log(history[:epochs])
                table = pd.read_csv("metrics/live/plots/metrics/loss.tsv", sep="\t")
                assert table.to_numpy().tolist() == [[*row.values()] for row in history[:epochs]]
    assert (tmp_path / "dvc.yaml").read_text() == pipeline


def test_a_quick_cut_keeps_a_part_of_a_larger_one_and_photos_first(tmp_path):
    small_demo(tmp_path)
    for n in range(4, 21):
        (tmp_path / f"images/train-{n:03}.png").unlink()
    few, more = (read(tmp_path, max_images=n, missing_photos="allow") for n in (4, 6))
    assert np.bincount(more.splits).tolist() == [6, 5, 6] and set(few.images) < set(more.images)
    assert few.has_photo.all() and len(few.split(VALIDATION)) == 4
