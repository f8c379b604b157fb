import hashlib
import json
import os
import shutil
import threading
import time
from pathlib import Path

import pytest
import torch
import transformers as hf
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from ovsgt.cli.fetch import fetch
from ovsgt.core.errors import ModelError
from ovsgt.detection.detr import load_detector
from ovsgt.runtime import hub
from ovsgt.runtime.files import content_digest
from tests.helpers import same_weights
from tests.mock_hub import NAME, MockHub

UNNEEDED = {"README.md": b"#", "onnx/config.json": b"{}", "model.fp16.safetensors": b"half"}
PICKLE = {"pytorch_model.bin": b"never to be read"}


@pytest.fixture
def server(tmp_path, monkeypatch):
    with MockHub() as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, mock.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", mock.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield mock
        mock.shutdown()


@pytest.fixture
def folder(tiny_clip, tmp_path):
    return shutil.copytree(tiny_clip, tmp_path / "clip")


def load(name):
    return hub.load_pretrained(hf.AutoModel, str(name), use_safetensors=True)


def shard(folder):
    model = hf.AutoModel.from_pretrained(folder)
    (folder / hub.WEIGHTS).unlink()
    model.save_pretrained(folder, max_shard_size="12KB")
    assert len(list(folder.glob("*.safetensors"))) > 1


def publish(server, folder, converted=False):
    """Put a folder on the Hub. Returns its weights, which `converted` leaves off main."""
    everything = {path.name: path.read_bytes() for path in folder.iterdir()}
    weights = {name: everything.pop(name) for name in list(everything) if "safetensors" in name}
    server.refs["main"] = everything | UNNEEDED | PICKLE | ({} if converted else weights)
    return weights


def refusal(name):
    with pytest.raises(ModelError) as error:
        load(name)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("converted", [False, True])
@pytest.mark.parametrize("sharded", [False, True])
def test_a_fetched_model_loads_without_the_hub(
    server, folder, tiny_clip, sharded, converted, capfd
):
    if sharded:
        shard(folder)
    weights = publish(server, folder, converted)
    if converted:
        server.offer(weights)
        server.refs["main"] |= {"README.md": b"Edited since."}
    capfd.readouterr()
    fetch([NAME])
    assert capfd.readouterr() == (f"{hub.locate(NAME)}\n", "")
    fetched = {path.split("/", 5)[-1] for path in server.requests if "/resolve/" in path}
    assert fetched == {path.name for path in folder.iterdir()}

    server.requests.clear()
    assert same_weights(load(NAME), load(tiny_clip))
    assert len(hub.load_pretrained(hf.AutoTokenizer, NAME)) == 74
    assert hub.revision(NAME) == hub.revision(str(folder))
    assert hub.fingerprint(NAME) == hub.fingerprint(str(folder))
    assert server.requests == []


def test_a_detector_loads_from_a_conversion(server, tiny_detr):
    server.offer(publish(server, tiny_detr, converted=True))
    assert same_weights(load_detector(NAME), load_detector(str(tiny_detr)))


def test_only_the_hub_s_own_conversion_of_the_present_weights_counts(server, folder):
    weights = publish(server, folder, converted=True)
    server.offer(weights)
    server.refs["main"] |= {"pytorch_model.bin": b"trained further"}
    server.offer(weights, author="someone")
    assert "no safetensors" in refusal(NAME)
    assert not any(path.endswith((".bin", ".safetensors")) for path in server.requests)


@pytest.mark.parametrize("lost", ["tokenizer.json", hub.WEIGHTS])
def test_a_broken_download_is_finished_by_the_next(server, folder, lost):
    publish(server, folder)
    server.broken = {lost}
    assert "ovsgt fetch" in refusal(NAME)
    server.broken = set()
    assert hub.fingerprint(NAME) == hub.fingerprint(str(folder))


def test_a_model_that_is_nowhere_is_named_with_its_fix(server, monkeypatch):
    assert "no such model" in refusal("maker/mistyped")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert f"ovsgt fetch {NAME}" in refusal(NAME)


@pytest.mark.parametrize("name", ["data/detector", "./clip", "../clip", "models/text/clip"])
def test_a_missing_folder_is_not_looked_for_on_the_hub(server, tmp_path, monkeypatch, name):
    (tmp_path / "project" / "data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    message = refusal(name)
    assert f"no folder {Path(name).absolute()}" in message and "Hub" not in message
    assert server.requests == []


@pytest.mark.parametrize("left", [{}, {"text_projection.weight": torch.ones(1, 1)}])
def test_no_weight_is_left_random(server, folder, left):
    weights = load_file(folder / hub.WEIGHTS)
    del weights["text_projection.weight"]
    save_file(weights | left, folder / hub.WEIGHTS)
    publish(server, folder)
    assert "text_projection.weight" in refusal(folder)
    assert "text_projection.weight" in refusal(NAME)


def test_a_lost_shard_or_a_cut_file_is_refused(folder, tiny_clip):
    shard(folder)
    (lost := max(folder.glob("*.safetensors"))).unlink()
    assert lost.name in refusal(folder)
    (folder / hub.WEIGHTS).write_bytes((tiny_clip / hub.WEIGHTS).read_bytes()[:-9])
    assert "whole model" in refusal(folder)


@pytest.mark.parametrize("route", ["alone", "index", "config"])
def test_no_pickle_is_read(folder, route):
    weights, config = load_file(folder / hub.WEIGHTS), folder / "config.json"
    name = "adapter_model.bin" if route == "config" else "pytorch_model.bin"
    torch.save(weights, folder / name)
    if route == "config":
        config.write_text(
            json.dumps(json.loads(config.read_text()) | {"transformers_weights": name})
        )
    else:
        (folder / hub.WEIGHTS).unlink()
    if route == "index":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, name)}
        (folder / hub.INDEX).write_text(json.dumps(index))
    assert "safetensors" in refusal(folder)


def test_no_code_comes_with_a_model(folder):
    assert not load(folder).use_kernels
    (folder / "own.py").write_text("raise SystemExit")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    assert "custom code" in refusal(folder)


def test_one_tower_loads_from_a_whole_checkpoint_in_fp32(folder):
    load(folder).half().save_pretrained(folder)
    tower = hub.load_pretrained(hf.CLIPVisionModel, str(folder))
    assert tower.dtype == torch.float32
    assert all(
        map(torch.equal, tower.parameters(), load(folder).vision_model.parameters(), strict=True)
    )


def test_a_revision_is_of_the_weights_and_a_fingerprint_of_every_file(folder):
    name = str(folder)
    revision = hashlib.sha256((folder / hub.WEIGHTS).read_bytes()).hexdigest()[:16]
    paths, seen = sorted(folder.iterdir()), {hub.fingerprint(name)}
    (folder / "training.csv").touch()
    assert hub.files(folder) == paths and hub.fingerprint(name) in seen
    assert hub.files(NAME) == []
    for path in sorted(paths, key=lambda path: path.name == hub.WEIGHTS):
        assert hub.revision(name) == revision
        path.write_bytes(path.read_bytes() + b" ")
        seen.add(hub.fingerprint(name))
    assert len(seen) == 1 + len(paths) and hub.revision(name) != revision


def test_a_file_is_hashed_once(folder, monkeypatch):
    hashed = []
    monkeypatch.setattr(hub, "content_digest", lambda path: hashed.append(path) or "00")
    for digest in hub.revision, hub.fingerprint, hub.fingerprint:
        digest(str(folder))
        hub._hash.cache_clear()  # As in a new process.
    assert sorted(hashed) == hub.files(folder)


def test_other_weights_of_the_same_size_and_date_are_noticed(folder):
    path, before = folder / hub.WEIGHTS, hub.revision(str(folder))
    status = path.stat()
    time.sleep(0.05)  # A file system's clock ticks slowly.
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert hub.revision(str(folder)) != before


def test_a_cache_that_cannot_be_written_changes_no_digest(folder, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: folder / "config.json" / name)
    assert hub.revision(str(folder)) == content_digest(folder / hub.WEIGHTS)
