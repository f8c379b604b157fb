"""The optimisation loop of §4.1: the same for one process and for many, and resumable."""

import io
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

from ovsgt.core.errors import InputError
from ovsgt.core.params import Count, Natural, Positive, Weight, params
from ovsgt.runtime import files
from ovsgt.runtime.device import Precision, autocast, resolve
from ovsgt.runtime.distributed import Distributed

CHECKPOINT_STEPS = 200
WARM_UP = 0.05
RECENCY = 4  # In the average of the weights, step t counts about as t ** RECENCY.


@params
class LoopParams:
    epochs: Count
    batch_size: Count
    seed: Natural
    optimiser: Literal["adam", "adamw"]
    learning_rate: Positive
    weight_decay: Weight
    schedule: Literal["constant", "cosine"]
    clip_norm: Positive
    precision: Precision
    average: bool = False


class Examples(Dataset[Any], ABC):
    """This process's share of each step's batch. It depends on the seed and the step alone."""

    def __init__(self, images: np.ndarray, params: LoopParams, dist: Distributed) -> None:
        self.images, self.loop, self.dist = images, params, dist
        self.steps = math.ceil(len(images) / params.batch_size)  # In an epoch.
        self._epoch, self._order = -1, images

    def __getitem__(self, step: int) -> Any:
        epoch, position = divmod(step, self.steps)
        seed, size = self.loop.seed, self.loop.batch_size
        if epoch != self._epoch:
            self._epoch, self._order = (
                epoch,
                np.random.default_rng([seed, epoch]).permutation(self.images),
            )
        images = self.dist.share(self._order[position * size : (position + 1) * size])
        return self.example(
            images, np.random.default_rng([seed, epoch, position + 1, self.dist.rank])
        )

    @abstractmethod
    def example(self, images: np.ndarray, random: np.random.Generator) -> Any:
        """The objective's arguments for some images, perhaps none. Each has a `to` method."""


class Objective(nn.Module):
    """Its `forward` gives a sum [T] and a count [T] for each term in `weights`."""

    weights: dict[str, float]

    def rate(self, name: str) -> float:
        """A weight's share of the learning rate."""
        return 1


def backward(
    objective: nn.Module,
    example: Any,
    weights: Tensor,
    scaler: Any,
    precision: Precision,
    dist: Distributed,
) -> Tensor:
    """Accumulate the global batch's gradient. Returns this process's part of each term."""
    with autocast(precision, dist.device):
        sums, counts = objective(*(part.to(dist.device, non_blocking=True) for part in example))
    terms = sums / dist.sum(counts).clamp(min=1)
    scaler.scale(terms @ weights * dist.world_size).backward()  # DDP then averages over the ranks.
    return terms.detach()


def _rate(step: int, steps: int, params: LoopParams) -> float:
    if params.schedule == "constant":
        return params.learning_rate
    warm = min((step + 1) / (WARM_UP * steps), 1)
    return params.learning_rate * warm * (1 + math.cos(math.pi * step / steps)) / 2


def fit(
    objective: Objective,
    examples: Examples,
    checkpoint: Path,
    label: str,
    validate: Callable[[], float] | None = None,
) -> list[dict[str, float]]:
    """Train `objective`, going on from `checkpoint` if it exists, and return each epoch's figures.

    The weights left in place are those that `validate` rated highest, or else the last. With
    `params.average`, an epoch's weights are their running mean.
    """
    params, dist, device = examples.loop, examples.dist, examples.dist.device
    precision = resolve(params.precision, device)
    trained: list[Tensor] = [weight for weight in objective.parameters() if weight.requires_grad]
    shares: dict[Tensor, float] = {
        w: objective.rate(name) for name, w in objective.named_parameters()
    }
    groups = [
        {"params": [weight for weight in trained if shares[weight] == share], "share": share}
        for share in sorted({shares[weight] for weight in trained})
    ]
    kind = torch.optim.AdamW if params.optimiser == "adamw" else torch.optim.Adam
    optimiser = kind(groups, params.learning_rate, weight_decay=params.weight_decay, fused=True)
    scaler = torch.GradScaler(device.type, enabled=precision == "fp16")
    weights = torch.tensor(list(objective.weights.values()), device=device)
    stateful: dict[str, Any] = {"model": objective, "optimiser": optimiser, "scaler": scaler}

    state: dict[str, Any] = {
        "step": 0,
        "terms": torch.zeros_like(weights),
        "history": [],
        "best": None,
        "means": [weight.detach().clone() for weight in trained if params.average],
    }
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device, weights_only=True)
        for name, part in stateful.items():
            part.load_state_dict(state.pop(name))
    module = (
        objective
        if dist.world_size == 1
        else DistributedDataParallel(objective, broadcast_buffers=False)
    )

    steps = params.epochs * examples.steps
    todo = range(state["step"], steps)
    loader = DataLoader(
        examples,
        batch_size=None,
        sampler=todo,
        num_workers=dist.workers,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),
    )
    bar = dist.progress(loader, label, total=steps, initial=todo.start, unit="step")
    terms = torch.zeros_like(weights)
    for step, example in enumerate(bar, start=todo.start):
        if step == state["step"]:  # Seeding after each checkpoint makes a resumed run the same.
            torch.manual_seed(np.random.default_rng([params.seed, step, dist.rank]).integers(2**63))
            objective.train()
        for group in optimiser.param_groups:
            group["lr"] = group["share"] * _rate(step, steps, params)
        optimiser.zero_grad()
        terms += backward(module, example, weights, scaler, precision, dist)
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(trained, params.clip_norm, foreach=True)
        scaler.step(optimiser)
        scaler.update()
        if params.average:
            with torch.no_grad():
                torch._foreach_lerp_(state["means"], trained, (RECENCY + 1) / (step + RECENCY + 1))

        # Only here does the host wait for the device.
        epoch, position = divmod(step + 1, examples.steps)
        if position % CHECKPOINT_STEPS == 0:
            state["step"], state["terms"] = step + 1, state["terms"] + dist.sum(terms)
            terms.zero_()
            if not all(tensor.isfinite().all() for tensor in (state["terms"], *trained)):
                raise InputError(
                    f"{label}: the loss is not finite by step {step + 1}, and no model is saved; "
                    "lower learning_rate or set precision=fp32"
                )
            if position == 0:
                _swap(trained, state["means"])
                bar.set_postfix(
                    _end_epoch(objective.eval(), state, epoch, examples.steps, validate)
                )
                _swap(trained, state["means"])
            if dist.is_main:
                parts = {name: part.state_dict() for name, part in stateful.items()}
                torch.save(state | parts, buffer := io.BytesIO())  # torch garbles a disk's errors.
                files.write_bytes(checkpoint, buffer.getvalue())
    objective.load_state_dict(state["best"])
    objective.eval()
    return state["history"]


@torch.no_grad()
def _swap(weights: Sequence[Tensor], means: Sequence[Tensor]) -> None:
    """Exchange the weights with their means, if there are any."""
    for weight, mean in zip(weights, means, strict=False):
        own = weight.clone()
        weight.copy_(mean)
        mean.copy_(own)


def _end_epoch(
    objective: Objective,
    state: dict[str, Any],
    epoch: int,
    steps: int,
    validate: Callable[[], float] | None,
) -> dict[str, float]:
    terms = dict(zip(objective.weights, (state["terms"] / steps).tolist(), strict=True))
    figures = {"loss": sum(objective.weights[name] * term for name, term in terms.items())}
    if validate:
        figures["validation"] = validate()
    if not validate or all(figures["validation"] >= row["validation"] for row in state["history"]):
        state["best"] = deepcopy(objective.state_dict())
    state["history"].append({"epoch": epoch} | figures | terms)
    state["terms"] = torch.zeros_like(state["terms"])
    return figures
