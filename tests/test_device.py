import os
import platform
import subprocess
import sys

import pytest
import torch

from ovsgt.core.errors import InputError
from ovsgt.runtime.device import choose_device
from ovsgt.runtime.distributed import Distributed, launch
from tests.helpers import CPU

no_accelerator = pytest.mark.skipif(torch.accelerator.is_available(), reason="there is a GPU")


def refusal(*device):
    with pytest.raises(InputError) as error:
        choose_device(*device)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "cuda:99", "meta", "xla", "hpu"])
def test_a_bad_device_gets_one_line_that_says_where_it_was_named(monkeypatch, name):
    assert refusal(name).startswith(f"device={name}: ")
    monkeypatch.setenv("OVSGT_DEVICE", name)
    assert refusal().startswith(f"OVSGT_DEVICE={name}: ")
    assert choose_device("cpu") == CPU.device


@no_accelerator
def test_a_gpu_that_torch_cannot_see_is_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("OVSGT_DEVICE")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert choose_device() == CPU.device
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla P100 (UUID: GPU-0)'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert refusal().startswith("OVSGT_DEVICE=cuda: ")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device() == CPU.device


def test_a_gpu_too_old_for_torch_s_kernels_is_refused(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging, consider")

    monkeypatch.setattr(torch, "ones", fail)
    assert "no kernel image" in refusal("cuda")


def test_a_single_process_makes_its_gpu_the_current_one(monkeypatch):
    current = []
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(os, "environ", {"OVSGT_DEVICE": "cuda:1"})
    with launch("unused") as dist:
        assert current == [dist.device] == [torch.device("cuda:1")]


def test_work_that_does_not_spread_takes_one_of_eight_gpus_unless_told(monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    monkeypatch.setattr("subprocess.call", lambda command: command[-3])
    monkeypatch.setattr(os, "environ", {"OVSGT_DEVICE": "cuda"})
    with pytest.raises(SystemExit, match="nproc-per-node=8"), launch("unused"):
        pass
    with launch("unused", spread=False) as dist:
        assert dist.world_size == 1
    os.environ["OVSGT_PROCESSES"] = "4"
    with pytest.raises(SystemExit, match="nproc-per-node=4"), launch("unused", spread=False):
        pass


def test_a_bad_count_gets_one_line(monkeypatch):
    monkeypatch.setenv("OVSGT_PROCESSES", "two")
    with pytest.raises(InputError, match="OVSGT_PROCESSES=two"), launch("unused"):
        pass


def test_only_the_main_process_says_the_device_and_the_resolved_precision(monkeypatch, capsys):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True})
    for rank in range(2):
        Distributed(CPU.device, rank, 2).announce("auto")
    assert capsys.readouterr().out == "Running on cpu in bf16, as the first of 2 processes\n"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told")
def test_a_stage_reuses_the_pages_of_a_large_block():
    count = "resource.getrusage(resource.RUSAGE_SELF).ru_minflt"
    work = (
        f"import resource; size = 2**26; b'x' * size; n = {count}; b'x' * size; print({count} - n)"
    )

    def faults(start):
        return int(subprocess.check_output([sys.executable, "-c", start + work]))

    assert faults("import stages; ") < faults("") / 10
