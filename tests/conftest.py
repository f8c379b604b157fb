import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tests run side by side.
os.environ.setdefault("OVSGT_DEVICE", "cpu")

import hypothesis
import pytest

from tests.helpers import Workspace, small_demo

hypothesis.settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def tiny_detr(tmp_path_factory):
    from tests import tiny

    return tiny.detector(tmp_path_factory.mktemp("detr"))


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    from tests import tiny

    return tiny.clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    return Workspace.build(small_demo(tmp_path_factory.mktemp("demo")))


@pytest.fixture(scope="session")
def network(workspace):
    return workspace.train({"train.epochs": 6})[0]
