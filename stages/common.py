"""What the stages share: their params, their paths, and a place for unfinished work."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import yaml

from ovsgt.core.errors import InputError
from ovsgt.core.params import parse
from ovsgt.runtime import files
from ovsgt.runtime.cache import Cache

T = TypeVar("T")

DATA = Path("data")
ANNOTATIONS = DATA / "annotations.h5"
PHOTOS = DATA / "photos.h5"
DETECTIONS = DATA / "detections.h5"
FEATURES = DATA / "features.h5"
GRAPHS = DATA / "graphs.h5"
TEXT = DATA / "text.h5"
MODEL = DATA / "model"
WATCHED = Path("data/watched")
METRICS = Path("metrics")


def section(name: str) -> Any:
    stages = Path("dvc.yaml"), Path(__file__).resolve().parents[1] / "dvc.yaml"
    if len({path.read_text(encoding="utf-8") for path in stages}) > 1:
        raise InputError("dvc.yaml is not that of the installed release; run `ovsgt init .`")
    with files.open_text(Path("params.yaml")) as file:
        try:
            return yaml.safe_load(file)[name]
        except (yaml.YAMLError, LookupError, TypeError):
            raise InputError(f"params.yaml: no readable section {name}; restore it") from None


def read_params(cls: type[T], name: str) -> T:
    return parse(cls, section(name), name)


def check_watched(name: str, model: str) -> None:
    """A folder that appeared after `watch` ran has no links yet, so DVC would miss its changes."""
    if Path(model, "model.safetensors").exists() and not any(WATCHED.glob(f"{name}/model.*")):
        raise InputError(
            f"{model} is newer than {WATCHED / name}; delete the latter, and run again"
        )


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
