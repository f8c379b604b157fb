"""The processes of a run. They come from the environment, never from params."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed
from tqdm import tqdm

from ovsgt.core.errors import InputError
from ovsgt.runtime.device import Precision, announce, default_device, requested_device
from ovsgt.runtime.progress import progress


@dataclass(frozen=True)
class Distributed:
    """This process's place among those that share the work."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that writes outputs and prints."""
        return self.rank == 0

    @property
    def workers(self) -> int:
        """How many helper processes prepare batches: `OVSGT_WORKERS`, by default 6 a GPU."""
        return _count("OVSGT_WORKERS", 6 if self.device.type == "cuda" else 0)

    def share(self, items: Any) -> Any:
        """This process's items. Each item goes to exactly one process, with no padding."""
        return items[self.rank :: self.world_size]

    def sum(self, tensor: Tensor) -> Tensor:
        if self.world_size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def sum_array(self, array: np.ndarray) -> np.ndarray:
        if self.world_size == 1:  # Apple's MPS could not hold an array of float64.
            return array
        return self.sum(torch.from_numpy(array).to(self.device)).cpu().numpy()

    def gather[T](self, value: T) -> list[T]:
        """Every process's value, in order of rank. Also serves as a barrier."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def progress[T](self, items: Iterable[T] | None, label: str, **options: Any) -> tqdm[T]:
        return progress(items, label, shown=self.is_main, **options)

    def announce(self, precision: Precision) -> None:
        """Say, once for all processes, where and how the stage computes."""
        if self.is_main:
            announce(self.device, precision, self.world_size)


def _count(variable: str, default: int) -> int:
    value = os.environ.get(variable) or str(default)
    if not value.isdecimal():
        raise InputError(f"{variable}={value}: not a count; give a whole number, or unset it")
    return int(value)


@contextmanager
def launch(module: str, spread: bool = True) -> Iterator[Distributed]:
    """Join this run's processes, first starting `module` again on every GPU if there are several.

    Work that more GPUs would not speed up does not `spread`, and takes one. `OVSGT_PROCESSES`
    overrides the count, and `OVSGT_LAUNCHER` the whole torchrun command.
    """
    if "LOCAL_RANK" not in os.environ:
        gpus = torch.cuda.device_count() if requested_device() == torch.device("cuda") else 1
        processes = _count("OVSGT_PROCESSES", gpus if spread else 1)
        launcher = shlex.split(os.environ.get("OVSGT_LAUNCHER", ""))
        if processes > 1 and not launcher:
            launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=1"]
            launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
            launcher += ["--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
        if launcher:
            raise SystemExit(subprocess.call([*launcher, "-m", module]))
        yield Distributed(default_device())
        return
    device = default_device(int(os.environ["LOCAL_RANK"]))
    # The launcher ends all ranks when one dies; the long timeout lets a slow rank finish.
    backend = distributed.get_default_backend_for_device(device)
    distributed.init_process_group(backend, timeout=timedelta(hours=2))
    yield Distributed(device, distributed.get_rank(), distributed.get_world_size())
    distributed.destroy_process_group()
