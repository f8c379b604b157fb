import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tests run side by side.
os.environ.setdefault("OVSGT_DEVICE", "cpu")
os.environ["HF_HUB_ETAG_TIMEOUT"] = "300"  # No test waits longer for the Hub.

import hypothesis
import pytest

from ovsgt.encoders.text import TextParams
from ovsgt.encoders.word_cache import embed
from ovsgt.runtime.cache import Cache
from tests.helpers import CPU, Workspace, detector_params, head_params, look, section, small_demo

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
def tiny_dinov2(tmp_path_factory):
    from tests import tiny

    return tiny.dinov2(tmp_path_factory.mktemp("dinov2"))


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    return Workspace.build(small_demo(tmp_path_factory.mktemp("demo")))


@pytest.fixture(scope="session")
def network(workspace):
    return workspace.train({"train.epochs": 6})[0]


@pytest.fixture(scope="session")
def trained(tmp_path_factory, tiny_detr, tiny_clip):
    """A workspace made by the tiny detector and encoder, with a model in its folder `model`."""
    root = small_demo(tmp_path_factory.mktemp("trained"))
    return with_model(look(root, detector_params(tiny_detr)), tiny_clip)


@pytest.fixture(scope="session")
def headed(tmp_path_factory, tiny_detr, tiny_clip, tiny_dinov2):
    """The same with a box head, and encoders of the default kinds."""
    root = small_demo(tmp_path_factory.mktemp("headed"))
    encoders, head = ("dinov2_masked", f"clip_masked:{tiny_clip}"), head_params(tiny_dinov2)
    return with_model(look(root, detector_params(tiny_detr), encoders, head=head), tiny_clip)


def with_model(root, tiny_clip):
    workspace = Workspace.build(root, root)
    data, text = workspace.dataset.annotations, section(TextParams, "text", model=str(tiny_clip))
    workspace.text = embed(data.names, data.predicates, text, CPU.device, Cache(root / "cache"))
    network, _ = workspace.train({"train.epochs": 10, "train.holdout": ["under"]})
    workspace.save(network, root / "model")
    return workspace


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Keep the tests' embeddings out of the user's cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: folder / name)
