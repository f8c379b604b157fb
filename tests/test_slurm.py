"""scripts/repro.sbatch, with stand-ins for Slurm and DVC."""

import os
import subprocess

from tests.helpers import REPOSITORY

PROGRAMS = {
    "dvc": '$OVSGT_LAUNCHER -m stages.train; kill -USR1 "$PPID"; sleep 1',  # The time limit nears.
    "srun": "",
    "scontrol": "",
}


def test_the_job_changes_no_setting_gives_ranks_their_cores_and_requeues_itself(tmp_path):
    for name, body in PROGRAMS.items():
        (tmp_path / name).write_text(f'#!/bin/bash\necho {name} "$@"\nsleep 0.1\n{body}\n')
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_JOB_ID": "7", "SLURM_NNODES": "2", "SLURM_CPUS_PER_TASK": "64"}
    dvc, srun, scontrol = subprocess.run(
        ["bash", REPOSITORY / "scripts" / "repro.sbatch"],
        env=job | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    ).stdout.splitlines()
    assert (dvc, scontrol) == ("dvc repro", "scontrol requeue 7")
    assert srun.startswith("srun --cpus-per-task=64 torchrun --nnodes=2 ")
