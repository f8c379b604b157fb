"""Laying out a DVC project outside the checkout, and bringing one up to this release."""

import contextlib
import shutil
import subprocess
from pathlib import Path

from ovsgt.core.errors import InputError
from ovsgt.project import merge
from ovsgt.project.folders import own_files
from ovsgt.project.params import PARAMS, read_yaml
from ovsgt.project.release import FINETUNE, PACKAGE, RECORD, SOURCE, recorded
from ovsgt.project.watch import ignore, watch
from ovsgt.runtime import files

COPIED = "data/demo", ".dvc/config", ".dvc/.gitignore"
MERGED = "dvc.yaml", "params.yaml", "tables.yaml", ".gitignore", "data/.gitignore", ".dvcignore"
FINETUNING = Path("finetune/dvc.yaml")
UNRECORDED = Path(__file__).resolve().with_name("release-0.2.0")  # Projects kept no record then.


def init(folder: Path) -> list[str]:
    """Make a project, or upgrade one and keep the user's edits. Returns the conflicts.

    Code is linked, so that an upgrade invalidates stale outputs. `dvc.yaml` is a copy, because
    DVC cannot follow a link in a commit.
    """
    if folder.exists() and any(folder.iterdir()) and not (folder / "stages").is_symlink():
        raise InputError(f"{folder}: not empty; name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):
        for link, target in (Path("stages"), SOURCE / "stages"), (Path("ovsgt"), PACKAGE):
            link.unlink(missing_ok=True)
            link.symlink_to(target.resolve(), target_is_directory=True)
        for name in (name for name in COPIED if not Path(name).exists()):
            Path(name).parent.mkdir(exist_ok=True)
            (shutil.copytree if (SOURCE / name).is_dir() else shutil.copyfile)(SOURCE / name, name)
        conflicts = _upgrade()
        subprocess.run(["git", "init", "--quiet"], check=True)
        ignore("/ovsgt/\n/stages/\n", "Experiments commit these links, not the code behind them.")
        watch()
    return conflicts


def _upgrade() -> list[str]:
    """Merge every file before writing any, so that an unreadable one leaves all as they were."""
    presets = [path.relative_to(SOURCE).as_posix() for path in own_files(SOURCE / "presets")]
    paths = {name: Path(name) for name in (*MERGED, *presets)} | {FINETUNE: FINETUNING}
    record = RECORD if RECORD.exists() else UNRECORDED
    merged = {
        path: _merged(path, recorded(name, record), SOURCE / name)
        for name, path in paths.items()
        if path != FINETUNING or path.exists()
    }
    for path, (text, _) in merged.items():
        if text != _text(path) or _is_linked_pipeline(path):
            files.write_text(path, text)
    for name in paths:
        files.write_bytes(recorded(name), (SOURCE / name).read_bytes())
    return [
        f"{path}: {conflict}; compare it with {recorded(name)}"
        for name, path in paths.items()
        if path in merged
        for conflict in merged[path][1]
    ]


def _merged(users: Path, old: Path, new: Path) -> tuple[str, list[str]]:
    """A file's next text, and the conflicts in it."""
    theirs, before, ours = map(_text, (users, old, new))
    if _is_linked_pipeline(users) or not users.exists() or (theirs == before and users != PARAMS):
        return ours, []
    if users.suffix != ".yaml":
        return theirs if before == ours else merge.lines(theirs, before, ours), []
    values, conflicts = read_yaml(users, "rt"), []
    others = read_yaml(old) if before else {}, read_yaml(new, "rt")
    if users == PARAMS:
        merge.params(values, *others)
    else:
        conflicts = list(merge.mapping(values, *others))
    if values == read_yaml(users):
        return theirs, conflicts
    return merge.with_comments(merge.dump(values), theirs, before), conflicts


def _is_linked_pipeline(path: Path) -> bool:
    """As release 0.1.0 left it."""
    return path.name == "dvc.yaml" and path.is_symlink()


def _text(path: Path) -> str:
    if not path.exists():
        return ""
    with files.open_text(path) as file:
        return file.read()
