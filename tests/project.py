"""A fresh clone of the project, set to tiny models and a few scenes, and driven by its commands."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.helpers import REPOSITORY, SMALL, settings, small_demo

ENVIRONMENT = os.environ | {
    "PATH": str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"],
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.org",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.org",
    "HF_HUB_OFFLINE": "1",
}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # So that .dvcignore is put to the test.
UP_TO_DATE = "Data and pipelines are up to date."


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def run(folder, *command, check=True, **environment):
    done = subprocess.run(
        command,
        cwd=folder,
        env=ENVIRONMENT | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def stages_run(folder, *arguments, **environment):
    return re.findall(
        r"Running stage '(\w+)'", run(folder, "dvc", *arguments, **environment).stdout
    )


def configure(folder, overrides):
    (folder / "params.yaml").write_text(yaml.safe_dump(settings(SMALL | overrides)))


def create(folder, overrides):
    for name in "ovsgt", "stages", "presets":
        shutil.copytree(
            REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in "dvc.yaml", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore":
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(REPOSITORY / name, folder / name)
    small_demo(folder / "data" / "demo")
    shutil.copy(REPOSITORY / "data" / ".gitignore", folder / "data")
    shutil.copytree(REPOSITORY / "data" / "watched", folder / "data" / "watched", symlinks=True)
    configure(folder, overrides)
    run(folder, "git", "init")
    commit(folder)
    return folder


def commit(folder):
    run(folder, "git", "add", "--all")
    run(folder, "git", "commit", "--message", "Work")
