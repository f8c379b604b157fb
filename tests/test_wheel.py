"""The package as it is installed, away from the checkout."""

import json
import sys

from ovsgt.project.init import init
from tests import project
from tests.helpers import DEMO, REPOSITORY
from tests.project import run, stages_run


def test_an_installed_wheel_predicts_and_lays_out_a_project(tmp_path):
    site, folder = tmp_path / "site", tmp_path / "my project"
    run(tmp_path, sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, REPOSITORY)
    assert {path.name for path in site.iterdir() if "." not in path.name} == {"bin", "ovsgt"}

    def ovsgt(*arguments, **options):
        return run(
            tmp_path, sys.executable, "-m", "ovsgt", *arguments, PYTHONPATH=str(site), **options
        )

    found = ovsgt(
        "predict", DEMO / "images" / "test-000.png", "--top=2", "--json", HF_HUB_OFFLINE="0"
    )
    assert len(json.loads(found.stdout)["relations"]) == 2
    ovsgt("init", folder)
    assert "not empty" in ovsgt("init", site, check=False).stderr
    assert stages_run(folder, "repro", "prepare") == ["watch", "prepare"]
    assert stages_run(folder, "repro", "prepare") == []
    assert list(site.glob("ovsgt/project/release-0.2.0/data/.gitignore.shipped"))
    assert not list(site.rglob("dvc.lock"))
    project.commit(folder)
    with (site / "ovsgt" / "data" / "prepare.py").open("a") as file:
        file.write("# A later release.\n")
    assert stages_run(folder, "repro", "prepare") == ["prepare"]
    with (site / "ovsgt" / "pipeline" / "dvc.yaml").open("a") as file:
        file.write("# A later release.\n")
    assert "ovsgt init ." in run(folder, "dvc", "repro", "-f", "prepare", check=False).stderr
    ovsgt("init", folder)
    assert stages_run(folder, "repro", "-f", "prepare") == ["watch", "prepare"]


def test_dvc_compares_metrics_in_a_new_project(tmp_path):
    init(tmp_path)
    (tmp_path / "metrics").mkdir()
    (tmp_path / "metrics" / "recall.json").write_text('{"R": 1}')
    project.commit(tmp_path)
    (tmp_path / "metrics" / "recall.json").write_text('{"R": 3}')
    diff = json.loads(run(tmp_path, "dvc", "metrics", "diff", "--json").stdout)
    assert diff["metrics/recall.json"]["R"]["diff"] == 2
