"""The device and the precision. They come from the environment, never from params."""

import os
from typing import Literal

import torch

Precision = Literal["auto", "fp32", "bf16", "fp16"]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def default_device() -> torch.device:
    """`OVSGT_DEVICE`, else CUDA or Apple's MPS where present, else the CPU."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return torch.device(os.environ.get("OVSGT_DEVICE") or accelerator or "cpu")


def resolve(precision: Precision, device: torch.device) -> Precision:
    """Turn "auto" into bf16 where the hardware has it, fp16 on older GPUs, and fp32 elsewhere."""
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    features = torch.cpu.get_capabilities()
    has_bf16 = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return "bf16" if device.type == "cpu" and has_bf16 else "fp32"


def autocast(precision: Precision, device: torch.device) -> torch.autocast:
    """Mixed precision, or with "fp32" an island of full precision inside it."""
    if precision == "fp32":
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, DTYPES[precision])
