"""The optimisation loop of §4.1: the same for one process and for many, and resumable."""

import io
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader, Dataset

from ovsgt.core.errors import InputError
from ovsgt.core.params import Count, Natural, Positive, Weight, params
from ovsgt.runtime import files
from ovsgt.runtime.device import Precision, autocast, resolve
from ovsgt.runtime.distributed import Distributed

CHECKPOINT_STEPS = 200
WARM_UP = 0.05
RECENCY = 4  # In the average of the weights, step t counts about as t ** RECENCY.
# In fp16, a step that overflows is skipped and halves the loss scale. Training has diverged if
# this many steps in a row overflow, or if so many have that the scale is this small.
OVERFLOWS_IN_A_ROW = 3
SMALLEST_SCALE = 1e-4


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


@params
class ShortLoopParams:
    """For the parts that learn from photos: AdamW on a cosine schedule, with no validation."""

    epochs: Count
    min_steps: Natural
    batch_size: Count
    learning_rate: Positive
    weight_decay: Weight

    def loop(self, images: int, seed: int, precision: Precision) -> LoopParams:
        """Few `images` get more epochs, to make up `min_steps`."""
        steps = max(math.ceil(images / self.batch_size), 1)
        return LoopParams(
            epochs=max(self.epochs, math.ceil(self.min_steps / steps)),
            batch_size=self.batch_size,
            seed=seed,
            optimiser="adamw",
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            schedule="cosine",
            clip_norm=1,
            precision=precision,
        )


Log = Callable[[list[dict[str, float]]], None]


class Fit(NamedTuple):
    history: list[dict[str, float]]  # Each epoch's figures.
    best: int  # The epoch whose weights were kept, counted from 1.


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
        random = np.random.default_rng([seed, epoch, position + 1, self.dist.rank])
        try:
            return self.example(images, random)
        except (InputError, OSError) as error:
            return error  # Raised in a loader's worker, it would get a traceback for a message.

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


def _optimiser(objective: Objective, params: LoopParams) -> torch.optim.Optimizer:
    """With a group of weights for each share of the learning rate."""
    shares = {
        w: objective.rate(name) for name, w in objective.named_parameters() if w.requires_grad
    }
    groups = [
        {"params": [weight for weight in shares if shares[weight] == share], "share": share}
        for share in sorted(set(shares.values()))
    ]
    kind = torch.optim.AdamW if params.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, params.learning_rate, weight_decay=params.weight_decay, fused=True)


def _average(means: Any, weights: Any, steps: Tensor | int) -> None:
    torch._foreach_lerp_(means, weights, (RECENCY + 1) / (int(steps) + RECENCY + 1))


def fit(
    objective: Objective,
    examples: Examples,
    checkpoint: Path,
    label: str,
    validate: Callable[[], float] | None = None,
    log: Log | None = None,
) -> Fit:
    """Train `objective`, going on from `checkpoint` if it exists.

    The weights left in place are those that `validate` rated highest, or else the last. With
    `params.average`, an epoch's weights are their running mean. After each epoch, `log` gets the
    figures of all so far.
    """
    params, dist, device = examples.loop, examples.dist, examples.dist.device
    precision = resolve(params.precision, device)
    trained = [weight for weight in objective.parameters() if weight.requires_grad]
    averaged = nn.ParameterList(trained if params.average else [])
    means = AveragedModel(averaged, multi_avg_fn=_average)
    optimiser = _optimiser(objective, params)
    scaler = torch.GradScaler(device.type, enabled=precision == "fp16")
    weights = torch.tensor(list(objective.weights.values()), device=device)
    stateful: dict[str, Any] = {
        "model": objective,
        "means": means,
        "optimiser": optimiser,
        "scaler": scaler,
    }

    state: dict[str, Any] = {
        "step": 0,
        "terms": torch.zeros_like(weights),  # Summed over this epoch's steps,
        "counted": weights.new_zeros(()),  # which are this many without those that overflowed.
        "overflows": weights.new_zeros(()),  # In a row, up to now.
        "history": [],
        "best": params.epochs,
    }
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device, weights_only=True)
        for name, part in stateful.items():
            if saved := state.pop(name):  # The scaler has no state unless that run was in fp16.
                part.load_state_dict(saved)
    module = (
        objective
        if dist.world_size == 1
        else DistributedDataParallel(objective, forward_sync_buffers=False)
    )

    steps = params.epochs * examples.steps
    todo = range(state["step"], steps)
    loader = DataLoader(
        examples,
        batch_size=None,
        sampler=todo,
        num_workers=dist.workers,
        # A worker that is not forked would import torch again, and get its own copy of the data.
        multiprocessing_context="fork" if dist.workers and sys.platform == "linux" else None,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),
    )
    bar = dist.progress(loader, label, total=steps, initial=todo.start, unit="step")
    for step, example in enumerate(bar, start=todo.start):
        if isinstance(example, Exception):
            raise example
        if step == state["step"]:  # Seeding after each checkpoint makes a resumed run the same.
            torch.manual_seed(np.random.default_rng([params.seed, step, dist.rank]).integers(2**63))
            objective.train()
        for group in optimiser.param_groups:
            group["lr"] = group["share"] * _rate(step, steps, params)
        optimiser.zero_grad()
        terms = dist.sum(backward(module, example, weights, scaler, precision, dist))
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(trained, params.clip_norm)
        scaler.step(optimiser)
        scaler.update()
        if params.average:
            means.update_parameters(averaged)
        overflowed = ~terms.isfinite().all() & scaler.is_enabled()
        state["terms"] += terms.masked_fill(overflowed, 0)
        state["counted"] += ~overflowed
        state["overflows"] = (state["overflows"] + 1) * overflowed

        epoch, position = divmod(step + 1, examples.steps)
        if position % CHECKPOINT_STEPS == 0:  # Reading a figure makes the host wait for the device.
            state["step"] = step + 1
            if _has_diverged(state, trained, scaler):
                raise InputError(
                    f"{label}: the loss is not finite by step {step + 1}, and no model is saved; "
                    "lower learning_rate or set precision=fp32"
                )
            if position == 0:
                rating = {}
                if validate:
                    _swap(averaged, means)
                    rating["validation"] = _keep_if_best(objective, state, epoch, validate)
                    _swap(averaged, means)
                bar.set_postfix(_end_epoch(objective, state, epoch, rating))
                if log:
                    log(state["history"])
            if dist.is_main:
                parts = {name: part.state_dict() for name, part in stateful.items()}
                torch.save(state | parts, buffer := io.BytesIO())  # torch garbles a disk's errors.
                files.write_bytes(checkpoint, buffer.getvalue())
    if validate:
        objective.load_state_dict(state["best_weights"])
    else:
        _swap(averaged, means)
    objective.eval()
    return Fit(state["history"], state["best"])


def _has_diverged(state: dict[str, Any], trained: Sequence[Tensor], scaler: Any) -> bool:
    finite = all(tensor.isfinite().all() for tensor in (state["terms"], *trained))
    stuck = state["overflows"] >= OVERFLOWS_IN_A_ROW or scaler.get_scale() < SMALLEST_SCALE
    return not finite or stuck


@torch.no_grad()
def _swap(first: nn.Module, second: nn.Module) -> None:
    """Exchange two modules' weights."""
    for a, b in zip(first.parameters(), second.parameters(), strict=True):
        own = a.clone()
        a.copy_(b)
        b.copy_(own)


def _keep_if_best(
    objective: Objective, state: dict[str, Any], epoch: int, validate: Callable[[], float]
) -> float:
    """Rate the present weights. Of equally good epochs, the later is kept."""
    objective.eval()
    rating = validate()
    if all(rating >= row["validation"] for row in state["history"]):
        state["best"], state["best_weights"] = epoch, deepcopy(objective.state_dict())
    return rating


def _end_epoch(
    objective: Objective, state: dict[str, Any], epoch: int, rating: dict[str, float]
) -> dict[str, float]:
    terms = dict(zip(objective.weights, (state["terms"] / state["counted"]).tolist(), strict=True))
    figures = {"loss": sum(objective.weights[name] * term for name, term in terms.items())} | rating
    state["history"].append({"epoch": epoch} | figures | terms)
    state["terms"].zero_()
    state["counted"].zero_()
    return figures
