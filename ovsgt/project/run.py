"""Running DVC in the project here."""

import os
import subprocess
import sys
from pathlib import Path

from ovsgt.core.errors import InputError
from ovsgt.project import params, release
from ovsgt.project.init import FINETUNING
from ovsgt.runtime import files

DETECTOR = Path("data/detector")
DVC = (sys.executable, "-m", "dvc")


def environment() -> dict[str, str]:
    """Ours, with this Python first on the path: a stage runs whichever `python` it finds."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path}


def finetune() -> int:
    """Add the optional stage, unless it is there, and run it. Returns DVC's exit status."""
    release.check()
    start = params.dotted().get("finetune.model")
    if Path(str(start)).resolve() == DETECTOR.resolve():
        raise InputError(f"finetune.model: this stage replaces {DETECTOR}; start from a copy of it")
    if not FINETUNING.exists():
        files.write_bytes(FINETUNING, Path(release.FINETUNE).read_bytes())
    return subprocess.call([*DVC, "repro", FINETUNING], env=environment())
