"""What the stages share: their params, their paths, and a place for unfinished work."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import yaml

from ovsgt import files
from ovsgt.errors import InputError
from ovsgt.params import parse

T = TypeVar("T")

ANNOTATIONS = Path("data/annotations.h5")
DETECTIONS = Path("data/detections.h5")
GRAPHS = Path("data/graphs.h5")
TEXT = Path("data/text.h5")
MODEL = Path("data/model")
METRICS = Path("metrics")


def section(name: str) -> Any:
    with files.open_text(Path("params.yaml")) as file:
        try:
            return yaml.safe_load(file)[name]
        except (yaml.YAMLError, LookupError, TypeError):
            raise InputError(f"params.yaml: no readable section {name}; restore it") from None


def read_params(cls: type[T], name: str) -> T:
    return parse(cls, section(name), name)


def fingerprint(params: object, *inputs: Path) -> str:
    """A digest of params, of the project's loaded code, and of the inputs' sizes and times."""
    ours = sorted(
        name for name in sys.modules if name.partition(".")[0] in ("ovsgt", "stages", "__main__")
    )
    code = [Path(str(sys.modules[name].__file__)).read_bytes() for name in ours]
    return files.digest([params, code, *map(files.stamp, inputs)])


@contextmanager
def scratch(stage: str, key: str, leads: bool) -> Iterator[Path]:
    """A folder that outlives an interrupted stage. It is no output, so DVC leaves it alone."""
    folder = Path(os.environ.get("DVC_ROOT", ".")) / ".scratch" / f"{stage}-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    yield folder
    if leads:
        files.remove(folder)
