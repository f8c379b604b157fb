"""The package as it is installed, away from the checkout."""

import json
import sys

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
    assert "not empty" in ovsgt("init", folder, check=False).stderr
    assert stages_run(folder, "repro", "prepare") == ["prepare"]
    assert stages_run(folder, "repro", "prepare") == []
    assert not list(site.rglob("dvc.lock"))
    project.commit(folder)
    with (site / "ovsgt" / "prepare.py").open("a") as file:
        file.write("# A later release.\n")
    assert stages_run(folder, "repro", "prepare") == ["prepare"]
