"""Timing a command in a throwaway project."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

from ovsgt.project import init as project

REPOSITORY = Path(__file__).parents[1]


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float  # The peak of the memory that the command and its children hold.
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def python(folder: Path, *arguments: object) -> Timing:
    """Run `python -m ...` in `folder`, start-up included."""
    command = [sys.executable, "-m", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY), "TQDM_DISABLE": "1"}
    with tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(min(0.2, (time.perf_counter() - start) / 50))
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        log.seek(0)
        return Timing(seconds, peak / 1e9, log.read())


def configure(folder: Path, overrides: dict[str, object]) -> None:
    values = yaml.safe_load((folder / "params.yaml").read_text())
    for name, value in overrides.items():
        section, key = name.split(".")
        values[section][key] = value
    (folder / "params.yaml").write_text(yaml.safe_dump(values))


@contextlib.contextmanager
def temporary_project(overrides: dict[str, object]) -> Iterator[Path]:
    """A project under TMPDIR, whose `data.root` is its folder `root`."""
    with tempfile.TemporaryDirectory() as name:
        project.init(folder := Path(name))
        configure(folder, {"data.root": "root"} | overrides)
        yield folder


def report(what: str, figure: object) -> None:
    print(f"{what:<58} {figure}", flush=True)
