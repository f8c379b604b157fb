"""A DVC project outside the checkout: what `ovsgt init` lays out."""

import shutil
import subprocess
from pathlib import Path

from ovsgt.errors import InputError

PACKAGE = Path(__file__).parent
COPIED = (
    "params.yaml",
    "presets",
    "data/demo",
    "data/.gitignore",
    ".dvcignore",
    ".gitignore",
    ".dvc/config",
    ".dvc/.gitignore",
)
LINKED = ("stages", "dvc.yaml")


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
