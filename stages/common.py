"""What the stages share: their params, their paths, and a place for unfinished work."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ovsgt.core.params import parse
from ovsgt.project import release
from ovsgt.project.params import sections
from ovsgt.runtime import files
from ovsgt.runtime.cache import Cache

DATA = Path("data")
ANNOTATIONS = DATA / "annotations.h5"
PHOTOS = DATA / "photos.h5"
BOX_HEAD = DATA / "box_head.h5"
DETECTIONS = DATA / "detections.h5"
FEATURES = DATA / "features.h5"
GRAPHS = DATA / "graphs.h5"
TEXT = DATA / "text.h5"
MODEL = DATA / "model"
METRICS = Path("metrics")


def section(name: str) -> dict[str, Any]:
    """One section of `params.yaml`. If it is missing, its params' defaults hold."""
    release.check()
    return sections().get(name, {})


def read_params[T](cls: type[T], name: str) -> T:
    return parse(cls, section(name), name)


def cache() -> Cache:
    """The frozen models' work, which all of a project's experiments share."""
    root = os.environ.get("DVC_ROOT", "")
    return Cache(Path(root, os.environ.get("OVSGT_CACHE", ".scratch/cache")))


def fingerprint(params: object, *inputs: Path) -> str:
    """A digest of params, of the project's loaded code, and of the inputs' bytes.

    Their times would not do: an experiment's copy of the project gets new ones.
    """
    ours = sorted(
        name for name in sys.modules if name.partition(".")[0] in ("ovsgt", "stages", "__main__")
    )
    code = [Path(str(sys.modules[name].__file__)).read_bytes() for name in ours]
    return files.digest([params, code, *map(files.content_digest, inputs)])


@contextmanager
def scratch(stage: str, key: str, is_main: bool) -> Iterator[Path]:
    """A folder that outlives an interrupted stage. It is no output, so DVC leaves it alone."""
    root = Path(os.environ.get("DVC_ROOT", ""), os.environ.get("OVSGT_SCRATCH", ".scratch"))
    folder = root / f"{stage}-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    yield folder
    if is_main:
        files.remove(folder)
