import sys

import pytest
import torch

from ovsgt.runtime import files
from tests import rank
from tests.helpers import CPU, REPOSITORY, Workspace, small_demo
from tests.project import run


@pytest.fixture
def uneven(tmp_path):
    """The second image, all that rank 1 gets of the first three, has no labelled edge."""

    def edit(split, record):
        if record["image"] == "train-001.png":
            record["relations"] = [{"subject": 0, "predicate": "on", "object": 0}]

    workspace = Workspace.build(small_demo(tmp_path, edit))
    files.save(tmp_path / "text.h5", workspace.text)
    return workspace


def two_ranks(workspace, jobs):
    environment = {"OVSGT_PROCESSES": "2", "FOLDER": str(workspace.folder), "JOBS": jobs}
    return run(REPOSITORY, sys.executable, "-m", "tests.rank", check=False, **environment)


def test_two_processes_learn_what_one_does(uneven):
    done = two_ranks(uneven, "gradients train")
    assert done.returncode == 0, done.stderr
    first, second = (torch.load(uneven.folder / f"{n}.pt") for n in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first[0], rank.gradients(uneven, CPU), atol=1e-5, rtol=1e-4)
    files.remove(uneven.folder / "scratch")
    torch.testing.assert_close(first[1], rank.train(uneven, CPU), atol=1e-2, rtol=1e-3)


def test_the_run_ends_when_a_rank_dies(uneven):
    done = two_ranks(uneven, "die")
    assert done.returncode != 0 and "SIGKILL" in done.stderr
    assert not list(uneven.folder.glob("*.pt"))
