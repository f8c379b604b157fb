"""`ovsgt init .` in a project of an earlier release, which its user has edited."""

import shutil
import sys

import pytest
import yaml

from ovsgt.core.errors import InputError
from ovsgt.project import init as module
from ovsgt.project.init import UNRECORDED, init
from tests import project
from tests.helpers import REPOSITORY, settings
from tests.project import edit, run, stages_run

PREPARE = "python -m stages.prepare"


def load(path):
    return yaml.safe_load(path.read_text())


def unordered(path):
    stages = load(path)["stages"]
    return {name: s | {"deps": sorted(s.get("deps", []))} for name, s in stages.items()}


def texts(folder):
    return {p: p.read_text() for p in (*folder.glob("*.yaml"), *folder.glob("presets/*.txt"))}


@pytest.fixture
def old(tmp_path):
    """A project as release 0.2.0 left it after `ovsgt finetune`."""
    for path in UNRECORDED.rglob("*.shipped"):
        name = str(path.relative_to(UNRECORDED)).removesuffix(".shipped")
        copy = tmp_path / name.replace("stages/finetune", "finetune/dvc")
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(path, copy)
    for name in "ovsgt", "stages":
        (tmp_path / name).symlink_to(REPOSITORY / name)
    (tmp_path / "data" / "watched" / "text").mkdir(parents=True)
    return tmp_path


def test_an_upgrade_keeps_comments_stages_and_edits_and_brings_all_that_is_new(old):
    mine = "  # My stage.\n  count:\n    cmd: echo 1  # Quick.\n\n  embed:\n"
    edit(old / "dvc.yaml", "  embed:\n", mine)
    edit(old / "dvc.yaml", PREPARE, f"nice {PREPARE}")
    edit(
        old / "dvc.yaml", "- ovsgt/formats\n", "- ovsgt/formats  # Readers.\n      - params.yaml\n"
    )
    edit(old / "finetune" / "dvc.yaml", "Teach the", "Show the")
    edit(old / "presets" / "paper.txt", "graph.k=5", "graph.k=6")
    edit(old / "data" / ".gitignore", "/model\n", "/model\n# Mine.\n!/notes.txt\n")
    assert init(old) == []

    expected = unordered(REPOSITORY / "dvc.yaml") | {"count": {"cmd": "echo 1", "deps": []}}
    expected["prepare"]["cmd"][-1] = f"nice {PREPARE}"
    stages = unordered(old / "dvc.yaml")
    assert "params.yaml" in stages["prepare"]["deps"]
    for stage in stages.values():
        stage["deps"] = [dep for dep in stage["deps"] if dep != "params.yaml"]
    assert stages == expected and next(iter(stages)) == "release"
    assert load(old / "dvc.yaml")["plots"] == load(REPOSITORY / "dvc.yaml")["plots"]
    assert all(c in (old / "dvc.yaml").read_text() for c in ("My stage.", "Quick.", "Readers."))
    expected = unordered(REPOSITORY / "stages" / "finetune.yaml")
    expected["finetune"]["desc"] = expected["finetune"]["desc"].replace("Teach", "Show")
    assert unordered(old / "finetune" / "dvc.yaml") == expected
    preset = (old / "presets" / "paper.txt").read_text()
    assert "graph.k=6" in preset and "graph.k=5" not in preset
    newer = (REPOSITORY / "data" / ".gitignore").read_text()
    assert (old / "data" / ".gitignore").read_text() == newer + "# Mine.\n!/notes.txt\n"

    before = texts(old)
    assert init(old) == [] and texts(old) == before
    assert {*stages_run(old, "repro", "prepare", "count")} == {"watch", "prepare", "count"}


def test_an_upgrade_of_the_first_release_adds_params_with_their_comments(old):
    (old / "dvc.yaml").unlink()
    (old / "dvc.yaml").symlink_to(REPOSITORY / "dvc.yaml")
    shutil.rmtree(old / "finetune")
    (old / "tables.yaml").unlink()
    lines = (old / "params.yaml").read_text().partition("\nfinetune:")[0].splitlines(keepends=True)
    kept = "".join(line for line in lines if not line.startswith("  overlap:"))
    (old / "params.yaml").write_text("mine: on  # My own.\n" + kept.replace("k: 20", "k: 70"))
    assert "ovsgt init ." in run(old, sys.executable, "-m", "ovsgt", "finetune", check=False).stderr
    assert not (old / "finetune").exists()

    init(old)
    text, values = (old / "params.yaml").read_text(), load(old / "params.yaml")
    assert {name: keys.keys() for name, keys in settings().items()} == {
        name: keys.keys() for name, keys in values.items() if name != "mine"
    }
    assert values["graph"]["k"] == 70 and text.startswith("mine: on  # My own.\n")
    added = (REPOSITORY / "params.yaml").read_text().splitlines()
    assert all(line in text for line in added if line.startswith(("  overlap:", "finetune:")))
    assert (old / "tables.yaml").exists() and not (old / "dvc.yaml").is_symlink()

    edit(old / "params.yaml", "facebook/detr-resnet-50", "data/detector")
    done = run(old, sys.executable, "-m", "ovsgt", "finetune", check=False)
    assert "start from a copy" in done.stderr


def test_a_later_release_merges_by_the_record_and_a_conflict_keeps_the_user_s(
    tmp_path, monkeypatch
):
    folder, source = tmp_path / "project", tmp_path / "release"
    init(folder)
    shutil.copytree(folder, source, symlinks=True)
    monkeypatch.setattr(module, "SOURCE", source)
    for where, word in (folder, "mine"), (source, "newer"):
        edit(where / "dvc.yaml", "stages.graphs", f"stages.graphs {word}")
        edit(where / "tables.yaml", "  k10: ", f"  {word}: {{label: A, tables: [1]}}\n  k10: ")
        with (where / "presets" / "paper.txt").open("a") as file:
            file.write(f"-S train.seed={word}\n")
    edit(source / "dvc.yaml", "[data/graphs.h5]", "[data/graphs.h5, data/more.h5]")
    edit(source / "params.yaml", "  split_seed:", "  seed:")

    (conflict,) = init(folder)
    assert conflict.startswith("dvc.yaml: kept your stages.graphs.cmd")
    assert "stages.graphs newer" in (folder / conflict.split()[-1]).read_text()
    graphs = load(folder / "dvc.yaml")["stages"]["graphs"]
    assert graphs["cmd"].endswith("mine") and "data/more.h5" in graphs["outs"]
    assert {"mine", "newer"} < load(folder / "tables.yaml")["rows"].keys()
    assert (folder / "presets" / "paper.txt").read_text().endswith("newer\n-S train.seed=mine\n")
    assert load(folder / "params.yaml") == load(source / "params.yaml")


def test_an_unreadable_file_stops_the_upgrade_before_anything_changes(old):
    edit(old / "tables.yaml", "rows:", "rows: [")
    before = texts(old)
    with pytest.raises(InputError, match=r"^tables\.yaml: .* line \d+"):
        init(old)
    assert texts(old) == before and not (old / ".ovsgt").exists()


def test_an_upgraded_package_asks_for_init_before_a_moved_module_is_missed(tmp_path):
    init(tmp_path)
    project.commit(tmp_path)
    for name in "dvc.yaml", ".ovsgt/dvc.yaml.shipped":
        edit(tmp_path / name, "ovsgt/data/prepare.py", "ovsgt/prepare.py")
    assert "run `ovsgt init .`" in run(tmp_path, "dvc", "repro", check=False).stderr
    init(tmp_path)
    assert stages_run(tmp_path, "repro", "prepare") == ["watch", "prepare"]
