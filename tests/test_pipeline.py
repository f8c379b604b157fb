import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import yaml

import ovsgt
from ovsgt.data.word_lists import read_words
from ovsgt.evaluation.score import score
from ovsgt.project.deps import derived
from ovsgt.project.release import PIPELINES
from tests import project, tiny
from tests.helpers import REPOSITORY
from tests.project import UP_TO_DATE, run, stages_run

STAGES = yaml.safe_load((REPOSITORY / "dvc.yaml").read_text())["stages"]


@pytest.mark.parametrize("name", PIPELINES)
def test_stages_depend_on_the_modules_that_they_import(name, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    path = REPOSITORY / name
    assert path.read_text() == derived(path), "run `python -m ovsgt.project.deps`"


@pytest.fixture(scope="module")
def origin(tmp_path_factory, tiny_detr, tiny_clip, tiny_dinov2):
    """A project that has been run, committed and pushed."""
    overrides = {"detector.model": str(tiny_detr), "detector.short_side": 64}
    overrides |= {"text.model": str(tiny_clip), "evaluate.export": True, "train.holdout": ["under"]}
    overrides |= {
        "box_head.model": str(tiny_dinov2),
        "encode.short_side": 32,
        "encode.precision": "fp32",
    }
    overrides |= {"encode.encoders": ["dinov2_masked", f"clip_masked:{tiny_clip}"]}
    folder = project.create(tmp_path_factory.mktemp("origin"), overrides)
    done = run(folder, "dvc", "repro")
    logs = dict(re.findall(r"Running stage '(\w+)'(.*?)(?=Running stage|\Z)", done.stdout, re.S))
    assert logs.keys() == STAGES.keys() and "\r" not in done.stderr + done.stdout
    assert {s for s in logs if "Running on cpu in fp32" not in logs[s]} == {"release", "watch"}
    run(folder, "dvc", "remote", "add", "--default", "store", tmp_path_factory.mktemp("remote"))
    run(folder, "dvc", "push")
    project.commit(folder)
    return folder


@pytest.fixture
def clone(origin, tmp_path):
    run(tmp_path, "git", "clone", origin, ".")
    run(tmp_path, "dvc", "pull")
    return tmp_path


def full(folder):
    return json.loads((folder / "metrics" / "full.json").read_text())


def test_a_second_run_and_a_pulled_clone_compute_nothing(origin, clone):
    for folder in origin, clone:
        assert UP_TO_DATE in run(folder, "dvc", "repro").stdout


def test_a_loss_experiment_reruns_two_stages_and_shows_in_the_diff(clone):
    overrides = "-S", "loss.triplet=0", "-S", "train.epochs=4"
    assert stages_run(clone, "exp", "run", *overrides) == ["train", "evaluate"]
    assert "predcls." in run(clone, "dvc", "metrics", "diff").stdout


def stale(folder):
    return set(json.loads(run(folder, "dvc", "status", "--json").stdout))


def test_only_a_stage_s_own_params_and_code_make_it_stale(clone):
    def append(path):
        with (clone / "ovsgt" / path).open("a") as file:
            file.write("# An edit.\n")

    append("core/errors.py")
    assert stale(clone) == set()
    for path in (clone / "ovsgt" / "decoding").glob("*.py"):
        append(path)
    assert stale(clone) == {"evaluate"}
    values = yaml.safe_load((clone / "params.yaml").read_text())
    values["graph"]["k"] = 10
    (clone / "params.yaml").write_text(yaml.safe_dump(values))
    append("training/losses.py")
    assert stale(clone) == {"graphs", "train", "evaluate"}
    assert UP_TO_DATE not in run(clone, "dvc", "repro", "--dry", "--allow-missing").stdout


def test_labels_never_rerun_detect_and_photos_do(clone):
    project.edit(clone / "data" / "demo" / "train.jsonl", '"cup"', '"mug"')
    assert stages_run(clone, "repro", "detect") == ["prepare", "box_head"]
    images = clone / "data" / "demo" / "images"
    (images / "test-000.png").write_bytes((images / "test-001.png").read_bytes())
    assert stages_run(clone, "repro", "detect") == ["prepare", "box_head", "detect"]


def test_rewording_an_error_keeps_the_cache_and_changing_logic_drops_it(clone):
    def entries():
        run(clone, sys.executable, "-m", "stages.detect")
        return len(list(clone.glob(".scratch/cache/*/*")))

    before = entries()
    project.edit(clone / "ovsgt" / "data" / "photos.py", "no such photo", "photo not found")
    assert entries() == before == 3 * 33
    project.edit(clone / "ovsgt" / "detection" / "detr.py", "QUERIES = 100", "QUERIES = 9")
    assert entries() == before + 2 * 33  # Each photo's own detections, and its joined ones.


def test_other_evaluation_params_reach_the_model_without_a_new_training(clone):
    assert stages_run(clone, "exp", "run", "-S", "evaluate.balance=2") == ["evaluate"]
    model = ovsgt.load(clone / "data" / "model")
    assert model.settings.balance == 2 and model.card.training["data"] == "demo"
    stored = json.loads((clone / "data" / "model" / "evaluation.json").read_text())
    figures = json.loads((clone / "metrics" / "validation.json").read_text())["predcls"]
    assert stored["validation"]["predcls"] == {"seen-R@50": figures["seen-R@50"], "images": 5}


@pytest.mark.parametrize("task", ["predcls", "sgcls", "sgdet"])
def test_score_reproduces_the_figures_from_the_export(origin, task):
    files = [origin / "data" / "export" / f"{name}.jsonl" for name in ("truth", task, "train")]
    figures, _ = score(*files, read_words(origin / "data" / "export" / "predicates.txt"), ["under"])
    assert figures == pytest.approx(full(origin)["test"][task]["model"], abs=1e-4)


def test_two_processes_detect_encode_and_score_each_image_once(origin, clone):
    outputs = [Path("data", name) for name in ("detections.h5", "features.h5")]
    for path in outputs:
        (clone / path).unlink()
    project.edit(clone / "ovsgt" / "graphs" / "dataset.py", "= 30_000,", "= 200,")
    for stage in "detect", "encode", "evaluate":
        done = run(clone, sys.executable, "-m", f"stages.{stage}", OVSGT_PROCESSES="2")
        assert done.stdout.count("on cpu in fp32, as the first of 2 processes") == 1
    for path in outputs:
        assert (clone / path).read_bytes() == (origin / path).read_bytes()
    assert full(clone) == full(origin)
    assert len((clone / "data" / "export" / "sgdet.jsonl").read_text().splitlines()) == 7


def test_fine_tuning_runs_only_on_request_and_changed_weights_are_noticed(clone, tiny_detr):
    values = yaml.safe_load((clone / "params.yaml").read_text())
    # Of the 21 photos, the last batch has one, and so none for the second process.
    values["finetune"] |= {"model": str(tiny_detr), "short_side": 64, "epochs": 1, "batch_size": 10}
    values["detector"]["model"] = "data/detector"
    (clone / "params.yaml").write_text(yaml.safe_dump(values))
    run(clone, "dvc", "repro", "watch")  # Too early: the folder is not there yet.
    assert (
        "Kept epoch 1"
        in run(clone, sys.executable, "-m", "ovsgt", "finetune", OVSGT_PROCESSES="2").stdout
    )
    assert stages_run(clone, "repro", "detect") == ["detect"]
    assert "detect" not in stages_run(clone, "repro", "detect")

    detections = (clone / "data" / "detections.h5").read_bytes()
    shutil.rmtree(clone / "data" / "detector")
    tiny.detector(clone / "data" / "detector", seed=1)
    assert stages_run(clone, "repro", "detect") == ["detect"]
    assert (clone / "data" / "detections.h5").read_bytes() != detections

    shutil.rmtree(clone / "data" / "detector")
    run(clone, "git", "checkout", "params.yaml")
    assert stages_run(clone, "repro", "detect") == ["watch", "detect"]


def test_the_manual_s_four_extensions_work_and_break_no_stored_model(
    origin, clone, tmp_path_factory
):
    page = (REPOSITORY / "docs" / "extending.md").read_text()
    for path, code in re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.S):
        with (clone / path).open("a") as file:
            file.write(code)
    losses = clone / "ovsgt" / "training" / "losses.py"
    project.edit(losses, "    margin:", "    confidence: Weight = 0\n    margin:")
    photo = clone / "data" / "demo" / "images" / "test-000.png"
    predict = sys.executable, "-m", "ovsgt", "predict", photo, "--top=1", "--model"
    assert "→" in run(clone, *predict, origin / "data" / "model").stdout

    yolos, resnet = (tiny.other(tmp_path_factory.mktemp(k), k) for k in ("yolos", "resnet"))
    overrides = "+loss.confidence=0.1", "model.edge_features=[distance]", "detector.kind=yolos"
    overrides += f"detector.model={yolos}", f"encode.encoders=[resnet:{resnet}]"
    run(clone, "dvc", "exp", "run", *(part for o in overrides for part in ("-S", o)))
    assert "confidence" in pd.read_csv(clone / "metrics" / "training.csv")
    assert [full(clone)["detector"]["kind"], full(clone)["encoders"][0]["kind"]] == [
        "yolos",
        "resnet",
    ]
    assert "→" in run(clone, *predict, "data/model").stdout


def test_plots_and_the_gallery_are_drawn(origin):
    shown = json.loads(run(origin, "dvc", "plots", "show", "--json").stdout)
    assert "errors" not in shown and len(shown["data"]) == 4 + 7 + 8
    rows = pd.read_csv(origin / "metrics" / "confusions.csv")
    assert rows.groupby("truth")["percent"].sum().tolist() == pytest.approx(
        [100] * rows["truth"].nunique(), abs=0.1
    )


def test_a_mistake_ends_a_stage_with_one_line(clone):
    project.configure(clone, {"graph.k": "many"})
    done = run(clone, sys.executable, "-m", "stages.graphs", check=False)
    assert done.returncode == 1
    assert done.stderr == "error: param graph.k is 'many': Input should be a valid integer\n"


def test_killed_training_resumes_but_never_from_stale_work(clone):
    def start(epochs):
        project.configure(clone, {"train.epochs": epochs})
        return [sys.executable, "-m", "stages.train"]

    weights = clone / "data" / "model" / "model.safetensors"
    run(clone, *start(30))
    whole = weights.read_bytes()
    weights.unlink()
    with subprocess.Popen(start(30), cwd=clone, env=project.ENVIRONMENT) as process:
        while not any(clone.glob(".scratch/*/relations.pt")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    (checkpoint,) = clone.glob(".scratch/*/relations.pt")
    assert not weights.exists()

    run(clone, *start(1))
    assert (
        checkpoint.exists() and len((clone / "metrics" / "training.csv").read_text().split()) == 2
    )
    run(clone, *start(30))
    assert weights.read_bytes() == whole and not checkpoint.exists()


def test_a_mistake_for_a_later_stage_stops_the_run_before_the_detector(clone):
    values = yaml.safe_load((clone / "params.yaml").read_text())
    values["detector"]["short_side"], values["train"]["holdout"] = 96, 1
    (clone / "params.yaml").write_text(yaml.safe_dump(values))
    done = run(clone, "dvc", "repro", "detect", check=False)
    assert "every predicate of train is held out" in done.stderr
    assert "stages.detect" not in done.stdout
