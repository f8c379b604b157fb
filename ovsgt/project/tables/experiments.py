"""Runs as named DVC experiments, each in a temporary copy of the project."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import joblib

from ovsgt.core.errors import InputError
from ovsgt.evaluation import outcomes
from ovsgt.project.history import finished, read
from ovsgt.project.run import DVC, environment
from ovsgt.project.tables.rows import Plan, Run, code_digest
from ovsgt.runtime import files

LOGS = Path(".scratch/tables")
# The last stage that reads photos, and the params that lead up to it.
SHARED_STAGE = "encode"
SHARED_PARAMS = "data.", "detector.", "box_head.", "encode.", "train.seed"


def results(runs: Sequence[Run]) -> dict[str, dict[str, Any]]:
    """Each run's `metrics/full.json` with its "outcomes", by its name."""
    return {
        run.name: json.loads(read(run.name, Path("metrics/full.json")))
        | {"outcomes": outcomes.decode(read(run.name, outcomes.FILE))}
        for run in runs
    }


def _remove(name: str) -> None:
    subprocess.run([*DVC, "exp", "remove", "--quiet", name], check=True)


def _experiment(
    plan: Plan, run: Run, name: str, starting: threading.Lock, target: str, **variables: str
) -> None:
    """Reproduce `target`. DVC stashes the workspace as it starts, so starts take turns."""
    command = [*DVC, "exp", "run", "--temp", "--name", name, target]
    command += [part for override in run.overrides for part in ("-S", override)]
    # Rows with equal inputs must not share a checkpoint while they run side by side.
    scratch = Path(os.environ.get("OVSGT_SCRATCH", LOGS), name)
    variables |= {"PYTHONUNBUFFERED": "1", "OVSGT_SCRATCH": str(scratch.resolve())}
    log, start = LOGS / f"{name}.log", time.monotonic()
    with starting, log.open("wb") as file:
        plan.check_unchanged()
        print(f"Running {name}; its output goes to {log}", flush=True)
        process = subprocess.Popen(command, stdout=file, stderr=file, env=environment() | variables)
        while process.poll() is None and b"Reproducing experiment" not in log.read_bytes():
            time.sleep(0.1)
    if process.wait() or name not in finished():
        lines = log.read_text(errors="replace").splitlines() or ["no output"]
        ours = [line[line.index("error: ") + 7 :] for line in lines if "error: " in line]
        raise InputError(f"{name} failed: {(ours or lines)[-1]} (the whole output is in {log})")
    files.remove(scratch)
    if Path("ovsgt").is_symlink() and code_digest() != plan.code:  # Linked code is not copied.
        _remove(name)
        raise InputError(f"the code changed while {name} ran; run this again")
    print(f"Finished {name} in {time.monotonic() - start:.0f} s", flush=True)


def run_all(plan: Plan, runs: Sequence[Run], devices: Sequence[str]) -> None:
    """Keep one run on each device, "" being all GPUs. After a failure, no more are started.

    Runs that train the same model follow one another, and find it in DVC's run cache.
    """
    LOGS.mkdir(parents=True, exist_ok=True)
    starting, stopped = threading.Lock(), threading.Event()
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.training(), []).append(run)
    waiting = iter(groups.values())
    if len(devices) > 1:
        # Else each device would detect for itself. The rows find the result in DVC's run cache.
        inputs = {
            repr([v for p, v in run.params.items() if p.startswith(SHARED_PARAMS)]): run
            for run in runs
        }
        for key, run in inputs.items():
            name = f"detect-{files.digest(key)[:6]}"
            if name not in finished():
                _experiment(plan, run, name, starting, SHARED_STAGE)
            _remove(name)

    def work(device: str) -> None:
        cores = max(joblib.cpu_count(only_physical_cores=True) // len(devices), 1)
        threads = os.environ.get("OMP_NUM_THREADS", str(cores))
        variables = {"OVSGT_DEVICE": device, "OMP_NUM_THREADS": threads} if device else {}
        try:
            for run in (run for group in waiting for run in group if not stopped.is_set()):
                _experiment(plan, run, run.name, starting, "evaluate", **variables)
        except BaseException:
            stopped.set()
            raise

    with ThreadPoolExecutor(len(devices)) as pool:
        try:
            list(pool.map(work, devices))
        finally:
            stopped.set()
