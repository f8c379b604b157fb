"""A project's experiments and commits, as git holds them."""

import subprocess
from pathlib import Path

from ovsgt.core.errors import InputError

WORKSPACE = "workspace"


def _git(*arguments: str) -> bytes:
    done = subprocess.run(["git", *arguments], capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise InputError(
            f"git {arguments[0]} failed ({cause}); "
            "experiments need the project to be committed with git"
        )
    return done.stdout


def finished() -> dict[str, str]:
    """The commit of every experiment by name, the oldest first, whichever it started from."""
    _git("rev-parse", "--verify", "HEAD")
    listing = "--format=%(refname:lstrip=-1) %(objectname)", "--sort=committerdate"
    own = "refs/exps/[0-9a-f][0-9a-f]/*/*"  # DVC keeps its queue and its stashes beside them.
    return dict(map(str.split, _git("for-each-ref", *listing, own).decode().splitlines()))


def read(run: str, path: Path) -> bytes:
    """A file as it is in the workspace, or was in an experiment or a commit."""
    revision = run if run == WORKSPACE else finished().get(run, run)
    try:
        if run == WORKSPACE:
            return path.read_bytes()
        return _git("cat-file", "--end-of-options", "blob", f"{revision}:./{path.as_posix()}")
    except InputError, FileNotFoundError:
        raise InputError(
            f"{run}: no experiment or commit of that name has a {path}; "
            "`ovsgt experiments` lists them, and one from an earlier release must be run again"
        ) from None
