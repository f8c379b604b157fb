"""Laying out a DVC project outside the checkout, and running DVC in one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from ovsgt.errors import InputError

PACKAGE = Path(__file__).parent
COPIED = (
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
LINKED = ("stages", "dvc.yaml")
DVC = (sys.executable, "-m", "dvc")


def environment() -> dict[str, str]:
    """Ours, with this Python first on the path: a stage runs whichever `python` it finds."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path}


def finetune() -> int:
    """Add the optional stage to the project here, and run it. Returns DVC's exit status."""
    stages, link = Path("stages/finetune.yaml"), Path("finetune/dvc.yaml")
    if not stages.exists():
        raise InputError(f"no {stages} here; run this in a checkout, or a folder from `ovsgt init`")
    if not link.exists():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(".." / stages)
    return subprocess.call([*DVC, "repro", link], env=environment())


def init(folder: Path) -> None:
    """The user's own files are copies. Code is linked, so an upgrade invalidates stale outputs."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: not empty; name a new folder")
    # A wheel carries the repository's files inside the package (see pyproject.toml).
    source = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parent
    for name in COPIED:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (source / name).is_dir() else shutil.copyfile)(
            source / name, folder / name
        )
    for name, target in {"ovsgt": PACKAGE, **{name: source / name for name in LINKED}}.items():
        (folder / name).symlink_to(target.resolve(), target_is_directory=target.is_dir())
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
