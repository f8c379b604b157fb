import math
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from ovsgt.core.errors import InputError
from ovsgt.training import loop
from tests.helpers import CPU, same_weights

SETTINGS = {"epochs": 3, "batch_size": 2, "seed": 0, "optimiser": "adam", "learning_rate": 0.05}
SETTINGS |= {"weight_decay": 0, "schedule": "constant", "clip_norm": 1, "precision": "fp32"}


class Points(loop.Examples):
    def example(self, images, random):
        return (torch.from_numpy(images[:, None] / 8).float(),)


class Line(loop.Objective):
    """Learns y = x, and calls `disturb` with each step's number and input."""

    def __init__(self, disturb=lambda step, x: x):
        super().__init__()
        torch.manual_seed(0)
        self.line, self.weights = nn.Linear(1, 1), {"error": 0.01}
        self.disturb, self.steps = disturb, 0

    def forward(self, x):
        self.steps += 1
        errors = (self.line(self.disturb(self.steps, x)).float() - x) ** 2
        return errors.sum()[None], torch.tensor([len(x)])


def fit(line, folder, validate=None, kind=Points, **changes):
    """Four steps an epoch."""
    examples = kind(np.arange(8), loop.LoopParams(**SETTINGS | changes), CPU)
    return loop.fit(line, examples, folder / "checkpoint.pt", "Fitting", validate)


def overflowing(steps):
    return Line(lambda step, x: x + 1e6 if step in steps else x)


def interrupt(step, x):
    if step == 6:
        raise KeyboardInterrupt
    return x


@pytest.mark.parametrize(("first", "then"), [("bf16", "fp16"), ("fp16", "bf16")])
def test_a_run_goes_on_under_another_precision(tmp_path, first, then):
    with pytest.raises(KeyboardInterrupt):
        fit(Line(interrupt), tmp_path, precision=first)
    history, _ = fit(line := Line(), tmp_path, precision=then)
    assert line.steps == 8 and history[2]["loss"] < history[0]["loss"]


@pytest.mark.parametrize("step", [2, 4, 12])
def test_an_overflow_in_fp16_costs_one_step(tmp_path, step):
    history, _ = fit(overflowing({step}), tmp_path, precision="fp16")
    assert all(math.isfinite(row["loss"]) for row in history)
    assert torch.load(tmp_path / "checkpoint.pt")["optimiser"]["state"][0]["step"] == 11


@pytest.mark.parametrize("steps", [range(6, 13), range(1, 80, 2)])
def test_overflows_that_do_not_end_stop_training(tmp_path, steps):
    with pytest.raises(InputError, match="not finite"):
        fit(overflowing(steps), tmp_path, precision="fp16", epochs=20)


def test_one_bad_step_stops_training_where_no_scaler_skips_it(tmp_path):
    with pytest.raises(InputError, match="not finite by step 4"):
        fit(Line(lambda step, x: x * math.nan if step == 2 else x), tmp_path)


def test_the_kept_epoch_is_the_last_of_the_best(tmp_path):
    ratings, kept, shorter = iter([2, 2, 1]), Line(), Line()
    assert fit(kept, tmp_path / "a", lambda: next(ratings)).best == 2
    assert fit(shorter, tmp_path / "b", epochs=2).best == 2
    assert same_weights(kept, shorter)


def test_without_validation_the_last_mean_is_kept_and_nothing_is_copied(tmp_path, monkeypatch):
    rated, unrated, plain = Line(), Line(), Line()
    fit(rated, tmp_path / "a", lambda: 0, average=True)
    monkeypatch.delattr(loop, "deepcopy")
    fit(unrated, tmp_path / "b", average=True)
    fit(plain, tmp_path / "c")
    assert same_weights(unrated, rated) and not same_weights(unrated, plain)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_loader_workers_change_no_weight(workspace, monkeypatch, method):
    overrides = {"naming.context_rounds": int(method == "fork")}  # Spawning takes seconds a loop.
    alone, history = workspace.train(overrides)
    monkeypatch.setenv("OVSGT_WORKERS", "2")
    monkeypatch.setattr(
        loop, "DataLoader", partial(loop.DataLoader, multiprocessing_context=method)
    )
    helped, same_history = workspace.train(overrides)
    assert same_weights(helped, alone) and same_history == history


class Unreadable(Points):
    def example(self, images, random):
        raise InputError("1.png: cut short; replace it")


def test_a_worker_s_error_stays_one_line(tmp_path, monkeypatch):
    monkeypatch.setenv("OVSGT_WORKERS", "1")
    with pytest.raises(InputError, match=r"^1\.png: cut short; replace it$"):
        fit(Line(), tmp_path, kind=Unreadable)
