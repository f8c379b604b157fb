"""Showing DVC the folders that it would overlook, and hiding from git those that it would commit.

A model's name on the Hub is no path, so its param cannot be a dependency. Nor does DVC follow a
link to a folder inside a dependency. It does follow a dependency that is itself a link. So stages
depend on fixed places, each of which is a link to a folder, or else a plain file.
"""

import os
import re
from pathlib import Path

from ovsgt.project import folders, params
from ovsgt.runtime import files

WATCHED = Path("data/watched")
PLACES = {
    WATCHED: {
        "data.root": ["data-1", "data-2", "data-3", "data-4"],
        "detector.model": ["detector-1"],
        "box_head.model": ["box-head-1"],
        "text.model": ["text-1"],
        "encode.encoders": ["encoder-1", "encoder-2", "encoder-3"],
        "calibrate.root": ["calibration-1", "calibration-2"],
        "calibrate.words": ["words-1"],
    },
    Path("finetune/watched"): {"finetune.model": ["model-1"]},
}
NOTHING = "No folder to watch. Otherwise this would be a link to it.\n"


def watch(home: Path = WATCHED) -> None:
    """Renew the places in `home`, and keep the folders that params name out of git."""
    values = params.dotted()
    for param in *folders.PARAMS, *PLACES[home]:
        for folder in folders.named(values.get(param)):
            _keep_out_of_git(folder)
    files.remove(home)
    home.mkdir(parents=True)
    for param, places in PLACES[home].items():
        found = [f for root in folders.named(values.get(param)) for f in folders.with_linked(root)]
        if param == "data.root":
            found = found[1:]  # The root is a dependency itself.
        for index, place in enumerate(places):
            _fill(home / place, found[index:] if place == places[-1] else found[index : index + 1])


def _fill(place: Path, found: list[Path]) -> None:
    """Folders that must share a place are linked file by file, which git ignores."""
    if not found:
        files.write_text(place, NOTHING)
    elif len(found) == 1:
        _link(place, found[0])
    else:
        place.mkdir()
        for index, path in enumerate(path for f in found for path in folders.own_files(f)):
            _link(place / str(index), path)


def _link(link: Path, target: Path) -> None:
    """A relative path stays so, to hold in a clone and in an experiment's copy."""
    way = target if target.is_absolute() else os.path.relpath(target, link.parent)
    link.symlink_to(way, target.is_dir())


def _keep_out_of_git(folder: Path) -> None:
    """`dvc exp run` commits each file of a dependency unless git ignores it.

    Files that git already tracks stay tracked. `.dvc` files stay in sight, or DVC would skip them.
    """
    path = Path(os.path.relpath(folder))
    if path.parts[:1] in [(), ("..",), ("data",), ("ovsgt",)]:  # data/ has such rules of its own.
        return
    pattern = "/" + re.sub(r"[\\*?\[\]]", r"\\\g<0>", path.as_posix())
    rules = f"{pattern}/**\n!{pattern}/**/\n!{pattern}/**/*.dvc\n"
    ignore(rules, "Named in params.yaml. To track it anyway, use `git add -f`.")


def ignore(rules: str, reason: str) -> None:
    """Add lines to `.gitignore`, unless it has them."""
    with Path(".gitignore").open("a+", encoding="utf-8") as file:
        file.seek(0)
        if rules not in file.read():
            file.write(f"\n# {reason}\n{rules}")
