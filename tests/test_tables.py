import csv
import json
import os
import re
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import yaml

from ovsgt.core.errors import InputError
from ovsgt.evaluation.outcomes import Outcomes
from ovsgt.project.init import init
from ovsgt.project.tables import layout
from ovsgt.project.tables.printed import COLUMNS, PRINTED
from ovsgt.project.tables.rows import Plan
from tests import project
from tests.helpers import REPOSITORY, small_demo
from tests.project import edit, run


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Enough of a project to plan in."""
    for name in "dvc.yaml", "params.yaml", "tables.yaml":
        shutil.copy(REPOSITORY / name, tmp_path)
    for name in "ovsgt", "stages", "presets":
        ignore = shutil.ignore_patterns("__pycache__", "pretrained")
        shutil.copytree(REPOSITORY / name, tmp_path / name, ignore=ignore)
    small_demo(tmp_path / "data" / "demo", sizes=(1, 1, 1))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def names(*overrides):
    return {run.row: run.name for run in Plan([], overrides, 1).runs}


def test_rows_are_layered_on_the_preset_and_shared_between_tables(here):
    plan = Plan([], ["train.epochs=3", "graph.k=7", "train.seed=10"], 1)
    params = {run.row: run.params for run in plan.runs}
    assert len(plan.runs) == len({run.name for run in plan.runs}) == 14
    assert [run.params["train.seed"] for run in plan.runs_of("frequency")] == [10, 11, 12]
    assert [params[row]["graph.k"] for row in ("full", "k10", "no-pruning")] == [7, 10, None]
    assert [params[row]["model.layers"] == 6 for row in ("full", "defaults")] == [True, False]
    assert {p["train.epochs"] for p in params.values()} == {3}
    assert all(plan.tables[t][0] in rows for t in PRINTED for rows in PRINTED[t].values())
    assert len(Plan(["4"], [], 2).runs) == 3 + 5 * 2
    assert len(Plan(["ovsgtr"], [], 1).runs[1].params["train.holdout"]) == 15


def test_a_skipped_row_takes_its_baseline_along_and_changes_no_other_run(here):
    whole, part = Plan(["4"], [], 1), Plan(["4"], [], 1, ["full", "defaults"])
    assert part.tables["4"] == ["no-contrastive", "no-semantic", "no-triplet", "tuned-text"]
    assert part.runs == [run for run in whole.runs if run.row in part.tables["4"]]
    with pytest.raises(InputError, match="has no row ful to skip"):
        Plan([], [], 1, ["ful"])


def test_a_row_is_finished_only_for_its_present_code_params_and_data(here):
    def changed():
        before.append(names())
        return {row for row, name in before[-1].items() if name != before[-2][row]}

    before = [names()]
    edit(here / "ovsgt" / "cli" / "__init__.py", "Scene graphs", "Graphs")
    edit(here / "tables.yaml", "No pruning", "Unpruned")
    assert changed() == set()
    edit(here / "tables.yaml", "graph.k=10", "graph.k=11")
    assert changed() == {"k10"}
    edit(here / "params.yaml", "k: 20", "k: 21")
    assert changed() == {"defaults"}
    edit(here / "ovsgt" / "training" / "losses.py", "-1e4", "-1e3")
    assert changed() == set(before[0])
    os.utime(here / "data" / "demo" / "images" / "test-000.png", (0, 0))
    assert changed() == set(before[0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("graph.k=10", "graph.kk=10", "params.yaml has no graph.kk"),
        ("[graph.k=10]", "['graph.k=5,10']", "is no override"),
        ("[graph.k=10]", "[graph.k]", "is no override"),
        ("tables: [3], set: [graph.k=10]", "tables: [5]", "has no table 5"),
        ("seeds: 3", "seed: 3", "unknown field `seed`"),
        ("  k10: ", "  full: ", 'duplicate key "full"'),
        ("  k10: ", "  ../k10: ", "tables.yaml: Expected"),
        ("baseline_of: full", "baseline_of: whole", "names no row whole"),
    ],
)
def test_a_mistake_in_the_rows_is_named_before_anything_runs(here, old, new, message):
    edit(here / "tables.yaml", old, new)
    with pytest.raises(InputError, match=message):
        names()


def write(*overrides, table="1"):
    """Write one table from made-up results."""

    def full(run):
        value = 10.0 * (run.params["train.seed"] + 1)
        prefixes = "", "top3-", "novel-", "seen-"
        figures = {p + c: value + n for n, p in enumerate(prefixes) for c in COLUMNS}
        task = {"images": 1234, "model": figures, "frequency": dict.fromkeys(figures, 5.0)}
        task["ceilings"] = {"boxes": 66.0}
        tasks = {"predcls": task} | dict.fromkeys(["sgcls", "sgdet"], task | {"images": 56})
        models = {"detector": {"model": "/models/ours"}, "text": {"model": "maker/clip"}}
        models["box_head"] = {"model": "maker/vit"} if run.params["box_head.enabled"] else None
        held_out = ["on"] if run.params["train.holdout"] else []
        relations, found = np.zeros(40, int), np.arange(40) < value
        ranks = np.where(found, 0, 100)[:, None].repeat(2, axis=1)
        model = Outcomes(
            images=[""] * 40, predicates=["on"], offsets=np.arange(41), true=relations, ranks=ranks
        )
        kinds = {"model": model, "frequency": replace(model, ranks=ranks * 0 + 100)}
        models["outcomes"] = {f"test.predcls.{kind}": part for kind, part in kinds.items()}
        return models | {"precision": "fp32", "held_out": held_out, "test": tasks}

    plan = Plan([table], overrides, 1)
    (path,) = layout.write(plan, {run.name: full(run) for run in plan.runs})
    return path


def test_tables_of_other_data_or_settings_get_a_folder_of_their_own(here):
    other = shutil.copytree(here / "data" / "demo", here / "other" / "demo")
    first = write()
    assert first == layout.FOLDER / "demo" / "table-1.md" == write(f"data.root={other}")
    assert write(table="3").parent == first.parent
    shutil.copy(other / "images" / "val-000.png", other / "images" / "test-000.png")
    others = [write("train.epochs=1"), write(f"data.root={other}")]
    assert len({first, *others}) == 3 and write() == first

    (first.parent / layout.SETTINGS).unlink()  # As release 0.2.0 left its tables.
    assert write() not in (first, *others)
    shutil.rmtree(first.parent)
    assert write("train.epochs=1") == others[0]


def test_folders_reach_an_experiment_by_absolute_path_and_are_read_through_links(here):
    (here / "my model").mkdir()
    (here / "my model" / "link").symlink_to(here / "presets")
    values = yaml.safe_load((here / "params.yaml").read_text())
    values["encode"] = {"encoders": ["detr", "dinov2:my model"]}
    (here / "params.yaml").write_text(yaml.safe_dump(values))
    before, (ours,) = names(), Plan([], [], 1).runs_of("defaults")
    assert f"encode.encoders=['detr','dinov2:{here}/my model']" in ours.overrides
    os.utime(here / "presets" / "untrained", (0, 0))
    assert names() != before


def test_a_table_without_the_preset_says_so_and_can_show_the_trained_predicates(here):
    row = {"label": "A", "tables": ["own"], "preset": False, "seen": True}
    rows = {"a": row | {"set": ["train.holdout=0.2"]}}
    rows["b"] = {"label": "B", "tables": ["own"], "baseline_of": "a"}
    values = {"preset": "presets/paper.txt", "tables": {"own": "Own"}, "rows": rows}
    (here / "tables.yaml").write_text(yaml.safe_dump(values))
    path = write("data.max_names=3", f"train.init={here}/presets", table="own")
    caption = "Rows start from params.yaml. Unless a row sets its own: "
    assert caption + r"data.max\_names=3, train.init=presets." in path.read_text()
    assert 'A, on the trained predicates",13.00' in path.with_suffix(".csv").read_text()


def test_only_our_own_tables_show_the_ceiling_of_sgdet(here):
    rows = csv.DictReader(write(table="results").with_suffix(".csv").read_text().splitlines())
    shown = [(row["task"], row["row"], row["Ceiling"]) for row in rows if row["Ceiling"]]
    assert shown == [("SGDet", "Our defaults", "66.00")] and "Ceiling" not in write().read_text()


def test_each_format_gives_the_mean_the_spread_and_the_protocol(here):
    edit(here / "tables.yaml", "label: OV-SGT,", "label: '=50% a_b & c|d',")
    path = write()
    markdown, latex = path.read_text(), path.with_suffix(".tex").read_text()
    assert (
        "of demo: 1,234 for PredCls; 56 for SGCls, SGDet. Detector ours, box head on maker/vit"
        in markdown
    )
    assert "except these, from params.yaml: Our defaults." in markdown
    assert r"=50% a\_b & c\|d" in markdown and "21.0 ± 10.0" in markdown
    assert r"=50\% a\_b \& c\textbar{}d & 20.0 $\pm$ 10.0" in latex
    rows = list(csv.DictReader(path.with_suffix(".csv").read_text().splitlines()))
    found = {(row["protocol"], row["row"]): row["R@50"] for row in rows}
    assert found["standard protocol", "Zero-shot, on the held-out predicates"] == "12.00"
    assert found["standard protocol", "Frequency baseline"] == "5.00"
    assert found["the paper's top-3 protocol", "'=50% a_b & c|d"] == "21.00"
    assert found["as printed in the paper, on Visual Genome", "Zero-shot"] == "6.80"
    motifs = [(row["task"], row["R@50"]) for row in rows if row["row"] == "Motifs"]
    assert motifs == [("PredCls", "66.10"), ("SGCls", "39.30"), ("SGDet", "32.50")]


def test_intervals_over_images_stand_apart_from_the_spread_over_seeds(here):
    path = write(table="results")
    heading = "standard protocol, less the row Our defaults"
    rows = csv.DictReader(path.with_suffix(".csv").read_text().splitlines())
    (row,) = (row for row in rows if row["protocol"] == heading)
    assert (row["row"], row["R@50"], row["R@50 sd"]) == ("Frequency baseline", "-50.00", "")
    assert -65 < float(row["R@50 low"]) < -55 and -45 < float(row["R@50 high"]) < -35
    assert re.search(r"-50\.0 \[-\d\d\.\d, -\d\d\.\d\]", path.read_text().split(heading)[1])


def test_tables_detect_once_go_on_after_a_failure_and_leave_the_workspace(
    tmp_path, tiny_detr, tiny_clip
):
    def write_rows(k):
        rows = {"a": {"label": "A", "tables": [1]}}
        rows["b"] = {"label": "B", "tables": [1], "set": [f"graph.k={k}"]}
        rows["c"] = rows["b"] | {"set": [f"graph.k={k}", "evaluate.balance=0.5"]}
        values = {"preset": "presets/paper.txt", "tables": {1: "Three rows"}, "rows": rows}
        (tmp_path / "tables.yaml").write_text(yaml.safe_dump(values))

    def tables(*arguments, check=True):
        command = sys.executable, "-m", "ovsgt", "tables", "-S", "model.layers=1", *arguments
        return run(tmp_path, *command, check=check)

    init(tmp_path)
    shutil.rmtree(tmp_path / "data" / "demo")
    small_demo(tmp_path / "data" / "demo")
    write_rows("many")
    models = {"detector.model": str(tiny_detr), "text.model": str(tiny_clip)}
    project.configure(tmp_path, models | {"detector.short_side": 64})
    project.commit(tmp_path)
    assert "param graph.k is 'many'" in tables(check=False).stderr
    write_rows(2)
    project.commit(tmp_path)
    assert tables("--devices", "cpu,cpu").stdout.count("Running demo-") == 2
    assert "Running" not in tables().stdout

    logs = "".join(log.read_text() for log in tmp_path.glob(".scratch/tables/*.log"))
    assert logs.count("Running stage 'detect'") == 1 and logs.count("Running stage 'train'") == 2
    status = run(tmp_path, "git", "status", "--porcelain", "--untracked-files").stdout.split()
    written = "settings.json", "table-1.csv", "table-1.md", "table-1.tex"
    assert status[1::2] == [f"metrics/tables/demo/{name}" for name in written]
    with (tmp_path / status[3]).open() as file:
        a, b, *_ = csv.DictReader(file)
    command = "dvc", "metrics", "diff", a["experiments"], b["experiments"], "--json", "--all"
    figures = json.loads(run(tmp_path, *command).stdout)["metrics/recall.json"]["predcls.R@50"]
    assert [figures["old"], figures["new"]] == pytest.approx(
        [float(a["R@50"]), float(b["R@50"])], abs=0.006
    )
    assert b["experiments"] in run(tmp_path, "dvc", "exp", "show", "--csv").stdout
    ours = sys.executable, "-m", "ovsgt"
    compared = run(tmp_path, *ours, "compare", a["experiments"], b["experiments"], "--json").stdout
    recall = json.loads(compared)["PredCls, test"]["metrics"]["R@50"]
    assert recall["difference"] == pytest.approx(figures["new"] - figures["old"], abs=1e-3)
    listed = run(tmp_path, *ours, "experiments", COLUMNS="200").stdout
    assert re.search(r"demo-c-0-\w+ .* / .* \d: evaluate\.balance=0\.5 ", listed)
    assert len(listed.splitlines()) == 2 + 4
    command = "dvc", "plots", "diff", a["experiments"], b["experiments"], "--json"
    (plot,) = json.loads(run(tmp_path, *command).stdout)["data"]["Validation PredCls confusions"]
    assert len(plot["revisions"]) == 2
