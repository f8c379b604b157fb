"""No photo is looked at twice, and the cache never changes an output."""

import os
import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

from ovsgt.detection.detr import Detr
from ovsgt.runtime.backbone import Backbone
from ovsgt.runtime.cache import Cache
from tests.helpers import count_calls, detector_params, look, read_lines, small_demo, write_lines


@pytest.fixture
def root(tmp_path):
    return small_demo(tmp_path / "data", sizes=(5, 2, 3))


@pytest.fixture
def run(root, tiny_detr, tmp_path, monkeypatch):
    """The frozen stages into a folder of some name. Gives their bytes and the count of passes."""
    passes = count_calls(monkeypatch, Backbone, "__call__")

    def stages(name="out", **options):
        passes.clear()
        out = look(root, detector_params(tiny_detr), out=tmp_path / name, **options)
        return [(out / f"{part}.h5").read_bytes() for part in ("detections", "features")], len(
            passes
        )

    return stages


def test_detect_and_encode_share_a_pass_and_give_the_bytes_of_two(run):
    together, apart = run("together"), run("apart", shared=False)
    assert (together[1], apart[1]) == (10, 20) and together[0] == apart[0]


def test_only_what_changed_costs_a_pass(run, root, tiny_dinov2):
    def again(expected, **options):
        outputs, passes = run(**options)
        assert passes == expected and outputs == run(f"fresh-{len(runs)}", **options)[0]
        runs.append(outputs)

    runs = [run()[0]]
    train, test = (read_lines(root / f"{split}.jsonl") for split in ("train", "test"))
    train[0]["objects"][0]["label"] = "oak"
    write_lines(root / "train.jsonl", [*train, test[0]])
    write_lines(root / "test.jsonl", test[1:])
    again(0)
    assert runs[1][0] == runs[0][0]  # Detections know nothing of labels or splits.

    train[1]["objects"][0]["box"][0] += 9
    Image.new("RGB", (400, 300), "teal").save(root / "images" / "new.png")
    write_lines(root / "train.jsonl", [*train, test[0], train[0] | {"image": "new.png"}])
    again(2)
    again(11, encoders=["detr", f"dinov2:{tiny_dinov2}"])


def test_a_damaged_or_deleted_cache_changes_no_byte(run, tmp_path):
    whole, _ = run()
    for path in sorted(tmp_path.glob("out/cache/*/*"))[::2]:
        path.write_bytes(path.read_bytes()[:9])
    assert run()[0] == whole and run()[1] == 0
    shutil.rmtree(tmp_path / "out" / "cache")
    assert run() == (whole, 10)


def test_an_interrupted_run_goes_on(run, tmp_path, monkeypatch):
    whole, forward, calls = run("whole")[0], Detr.forward, []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return forward(*arguments)

    monkeypatch.setattr(Detr, "forward", failing)
    with pytest.raises(KeyboardInterrupt):
        run()
    assert [path.name for path in tmp_path.glob("out/*.h5")] == ["box_head.h5"]
    assert run() == (whole, 3)


def test_a_disk_too_full_for_the_output_is_named_and_the_work_stays(run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1.1e6))
        with pytest.raises(OSError, match=r"features\.h5 needs 1 MB"):
            run()
    assert not list(tmp_path.glob("out/features*")) and run()[1] == 0


def test_a_gpu_s_batches_and_workers_give_what_single_photos_do(run, root, tmp_path, monkeypatch):
    for name in "train-001.png", "val-000.png":  # Photos of another shape take a batch apart.
        with Image.open(root / "images" / name) as photo:
            photo.crop((0, 0, 400, 600)).save(root / "images" / name)
    for path in root.glob("*.jsonl"):
        write_lines(path, [record | {"height": None} for record in read_lines(path)])
    run("single")
    monkeypatch.setenv("OVSGT_WORKERS", "3")
    monkeypatch.setattr("ovsgt.detection.passes.CPU_BATCH", 4)
    monkeypatch.setattr("ovsgt.detection.passes.READ_AHEAD", 3)
    assert run("batched")[1] == 4
    for file, name, tolerance in ("detections", "corners", 1e-4), ("features", "rows", 0.02):
        a, b = (h5py.File(tmp_path / n / f"{file}.h5")[name][:] for n in ("single", "batched"))
        assert (torch.tensor(a).float() - torch.tensor(b)).abs().mean() < tolerance


def test_a_cache_just_over_its_limit_costs_only_the_photos_that_it_dropped(run, tmp_path):
    run()
    cache = Cache(tmp_path / "out" / "cache")
    cache.limit = 0.85 * sum(path.stat().st_size for path in cache.folder.glob("*/*"))
    cache.trim()
    assert 0 < run()[1] < 10


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("OVSGT_CACHE_GB", "2.5e-6")
    cache = Cache(tmp_path)
    for key in "aa", "bb", "cc":
        cache.fetch(key, lambda: {"x": np.zeros(1000, np.uint8)})
    for age, path in enumerate(sorted(tmp_path.glob("*/*"))):
        os.utime(path, (age, age))
    cache.fetch("aa", pytest.fail)
    cache.trim()
    assert [key in cache for key in ("aa", "bb", "cc")] == [True, False, True]
