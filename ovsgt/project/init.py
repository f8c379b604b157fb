"""Laying out a DVC project outside the checkout, and running DVC in one."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ovsgt.core.errors import InputError
from ovsgt.runtime import files

PACKAGE = Path(__file__).parents[1]
# A wheel carries the repository's files inside the package (see pyproject.toml).
SOURCE = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parent
USERS_OWN = (
    "params.yaml",
    "presets",
    "tables.yaml",
    "data/demo",
    "data/.gitignore",
    ".dvcignore",
    ".gitignore",
    ".dvc/config",
    ".dvc/.gitignore",
)
DETECTOR = Path("data/detector")
DVC = (sys.executable, "-m", "dvc")


def environment() -> dict[str, str]:
    """Ours, with this Python first on the path: a stage runs whichever `python` it finds."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path}


def init(folder: Path) -> None:
    """Make a project, or bring one up to this release. Nothing of the user's is replaced.

    Code is linked, so that an upgrade invalidates stale outputs. `dvc.yaml` is a copy, because
    DVC cannot follow a link in a commit.
    """
    if folder.exists() and any(folder.iterdir()) and not (folder / "stages").is_symlink():
        raise InputError(f"{folder}: not empty; name a new folder")
    for name in USERS_OWN:
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copytree if (SOURCE / name).is_dir() else shutil.copyfile
            copy(SOURCE / name, folder / name)
    theirs, ours = _sections(folder), _sections(SOURCE)
    with (folder / "params.yaml").open("a", encoding="utf-8") as file:
        file.writelines(f"\n{text}" for name, text in ours.items() if name not in theirs)
    files.write_bytes(folder / "dvc.yaml", (SOURCE / "dvc.yaml").read_bytes())
    for link, target in (folder / "ovsgt", PACKAGE), (folder / "stages", SOURCE / "stages"):
        link.unlink(missing_ok=True)
        link.symlink_to(target.resolve(), target_is_directory=True)
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)


def _sections(folder: Path) -> dict[str, str]:
    """The text of each section of `params.yaml`, comments included."""
    with files.open_text(folder / "params.yaml") as file:
        return {m[1]: m[0] for m in re.finditer(r"^(\w+):.*\n(?: .*\n?)*", file.read(), re.M)}


def finetune() -> int:
    """Add the optional stage to the project here, and run it. Returns DVC's exit status."""
    stages = Path("finetune/dvc.yaml")
    if not Path("stages").is_dir() or not (section := _sections(Path()).get("finetune")):
        raise InputError("no params.yaml with a finetune section here; run `ovsgt init .` first")
    start = re.search(r"^ +model: *['\"]?([^'\"#\n]*)", section, re.M)
    if start and Path(start[1].strip()).resolve() == DETECTOR.resolve():
        raise InputError(f"finetune.model: this stage replaces {DETECTOR}; start from a copy of it")
    files.write_bytes(stages, Path("stages/finetune.yaml").read_bytes())
    return subprocess.call([*DVC, "repro", stages], env=environment())
