"""The folders that params name, and what lies in them behind symbolic links."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ovsgt.runtime import files

# Params that may name folders. One that is a list holds `kind` or `kind:model`.
PARAMS = (
    "data.root",
    "detector.model",
    "box_head.model",
    "text.model",
    "encode.encoders",
    "train.init",
    "calibrate.root",
    "calibrate.words",
)


def named(value: Any) -> list[Path]:
    """The folders in a param's value. A model's name on the Hub is none."""
    names = [str(item).partition(":")[2] for item in value] if isinstance(value, list) else [value]
    return [Path(str(name)) for name in names if name and Path(str(name)).is_dir()]


def _renamed(value: Any, rename: Callable[[Path], str]) -> Any:
    if isinstance(value, list):
        parts = (str(item).partition(":") for item in value)
        return [kind + colon + _renamed(model, rename) for kind, colon, model in parts]
    return rename(*named(value)) if named(value) else value


def absolute(value: Any) -> Any:
    """A param's value with each folder as an absolute path, its links unresolved."""
    return _renamed(value, os.path.abspath)


def by_content(value: Any) -> Any:
    """A param's value with each folder as a digest of its files."""

    def digest(folder: Path) -> str:
        paths = all_files(folder)
        return files.digest([(p.relative_to(folder).parts, files.content_digest(p)) for p in paths])

    return _renamed(value, digest)


def with_linked(root: Path) -> list[Path]:
    """`root`, then each link under it that leads to a further folder, and not back up."""
    found, seen = [root], [root.resolve()]
    for folder in found:
        inside = (Path(parent, name) for parent, names, _ in os.walk(folder) for name in names)
        for link in sorted(filter(Path.is_symlink, inside)):
            target = link.resolve()
            loops = any(above.resolve().is_relative_to(target) for above in (root, link.parent))
            if not loops and not any(map(target.is_relative_to, seen)):
                found.append(link)
                seen.append(target)
    return found


def own_files(folder: Path) -> list[Path]:
    """The files that DVC sees in a folder: it follows no link to another folder."""
    found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(p for p in found if p.is_file() and not {"__pycache__", ".git"} & {*p.parts})


def all_files(path: Path) -> list[Path]:
    """A file itself, or every file in a folder and behind its links."""
    return [path] if path.is_file() else [p for f in with_linked(path) for p in own_files(f)]
