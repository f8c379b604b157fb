"""The device and the precision. They come from the environment, never from params."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch

from ovsgt.core.errors import InputError

Precision = Literal["auto", "fp32", "bf16", "fp16"]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(device: str | torch.device | None = None) -> torch.device:
    """A device that is known to compute: the one given, or else the default."""
    if device is None:
        return default_device()
    with _explained(f"device={device}"):
        return _tried(torch.device(device))


def default_device(local_rank: int | None = None) -> torch.device:
    """The requested device, or with a rank that rank's GPU, made this process's own."""
    device = requested_device()
    if device.type == "cuda" and local_rank is not None:
        device = torch.device("cuda", local_rank)
    with _explained(f"OVSGT_DEVICE={device}"):
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)
        return _tried(device)


def requested_device() -> torch.device:
    """`OVSGT_DEVICE`, else the machine's GPU, else the CPU. Asking takes no memory on a GPU."""
    if name := os.environ.get("OVSGT_DEVICE"):
        with _explained(f"OVSGT_DEVICE={name}"):
            return torch.device(name)
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator or torch.device("cuda" if _has_nvidia_gpu() else "cpu")


def _has_nvidia_gpu() -> bool:
    """Ask the driver: torch sees no GPU if the driver is too old, or if torch has no CUDA."""
    program = shutil.which("nvidia-smi")
    if not program or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return subprocess.run([program, "-L"], capture_output=True).stdout.startswith(b"GPU ")


def _tried(device: torch.device) -> torch.device:
    torch.ones(1, device=device).item()  # A GPU that is too old fails only in its first kernel.
    return device


@contextmanager
def _explained(where: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError, AttributeError, ImportError, TypeError) as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise InputError(
            f"{where}: torch {torch.__version__} cannot use it ({cause}); set it to cpu or another "
            "device, such as cuda:0 or mps, or install a torch that suits the GPU and its driver"
        ) from None


def resolve(precision: Precision, device: torch.device) -> Precision:
    """Turn "auto" into bf16 where the hardware has it, fp16 on older GPUs, and fp32 elsewhere."""
    if precision != "auto":
        return precision
    if device.type == "cuda":
        with torch.cuda.device(device):
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    features = torch.cpu.get_capabilities()
    has_bf16 = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return "bf16" if device.type == "cpu" and has_bf16 else "fp32"


def autocast(precision: Precision, device: torch.device) -> torch.autocast:
    """Mixed precision, or with "fp32" an island of full precision inside it."""
    if precision == "fp32":
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, DTYPES[precision])


def announce(device: torch.device, precision: Precision, processes: int = 1) -> None:
    """Say where and how a stage computes."""
    model = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
    others = f", as the first of {processes} processes" if processes > 1 else ""
    print(f"Running on {device}{model} in {resolve(precision, device)}{others}", flush=True)
