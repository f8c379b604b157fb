"""CUDA graphs. For one photo, launching a network's kernels takes longer than running them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]


class Replay:
    """A function of tensors that is recorded when a shape of input comes back, and then replayed.

    The function must read no value on the host, and its inputs must have few shapes. Off CUDA, it
    is simply called.
    """

    def __init__(self, function: Callable[..., Tensors]) -> None:
        self.function = function
        self._met: set[object] = set()
        self._recorded: dict[object, tuple[torch.cuda.CUDAGraph, Tensors, Tensors]] = {}

    @cached_property
    def _shared(self) -> tuple[Any, torch.cuda.Stream]:
        """All recordings use the same memory, since each one's outputs are copied at once."""
        return torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def __call__(self, *inputs: Tensor) -> Tensors:
        key = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        if not inputs[0].is_cuda or key not in self._met:  # A first call sets up the libraries.
            self._met.add(key)
            return self.function(*inputs)
        with torch.cuda.device(inputs[0].device):
            if key not in self._recorded:
                graph, slots = torch.cuda.CUDAGraph(), tuple(map(torch.clone, inputs))
                with torch.cuda.graph(graph, *self._shared, capture_error_mode="thread_local"):
                    self._recorded[key] = graph, slots, self.function(*slots)
            graph, slots, outputs = self._recorded[key]
            for slot, tensor in zip(slots, inputs, strict=True):
                slot.copy_(tensor)
            graph.replay()
            return tuple(map(torch.clone, outputs))
