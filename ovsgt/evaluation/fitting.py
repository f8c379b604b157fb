"""Fitting a `Judge` to cases whose truth is known, by maximum likelihood."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.decoding.credit import TINY, Evidence, Fitted, Judge, Weights, likeness

STEPS = 60
CAUTION = 1  # Holds each number near its start, where there are few cases.
KERNEL_UNIT = 0.05  # A step in the midpoint that counts as much as one of 1 in a weight.


class Cases(NamedTuple):
    """n boxes or pairs, each with P words that are true or false of it."""

    evidence: Evidence
    true: Tensor  # [n, P] 0 or 1
    counts: Tensor  # [n, P] how many cases each stands for; 0 where the truth is unknown


def fit(
    cases: Cases, cosines: Tensor, trained: list[str], shares: Tensor, hidden: list[Tensor]
) -> Fitted:
    """The numbers under which the cases are likeliest.

    `cosines` [K, P] are between the `trained` words, whose `shares` are [K], and the asked ones.
    Each of the masks `hidden` [K, P] makes a copy of the cases in which a word is judged without
    some trained ones, and so as if it were new.
    """
    start = Fitted()
    first = cosines.new_tensor([start.known, start.new])
    moves = [torch.zeros_like(x).requires_grad_() for x in (first, first[0, :2], shares)]
    views = [cosines, *(cosines.masked_fill(mask, -1) for mask in hidden)]
    kept = [1, *((cases.evidence.trained @ (~mask).float()).clamp(min=1e-3) for mask in hidden)]

    def kernel() -> tuple[Tensor, Tensor]:
        return start.midpoint + KERNEL_UNIT * moves[1][0], start.softness * (moves[1][1] / 2).exp()

    def logits(view: int) -> Tensor:
        judge = Judge(likeness(views[view], *kernel()), shares, *(first + moves[0]), moves[2])
        return judge(cases.evidence, kept[view])

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = CAUTION * sum(move.square().sum() for move in moves)
        for view in range(len(views)):
            total = total + F.binary_cross_entropy_with_logits(
                logits(view), cases.true, cases.counts, reduction="sum"
            )
        total.backward()
        return total.detach()

    optimiser = torch.optim.LBFGS(moves, max_iter=STEPS, line_search_fn="strong_wolfe")
    with torch.enable_grad():
        optimiser.step(loss)
    with torch.no_grad():
        judge = Judge(likeness(cosines, *kernel()), shares, *(first + moves[0]), moves[2])
        written = (cases.evidence.trained @ judge.synonyms) * cases.evidence.gate.exp()
        true = cases.true * cases.counts
        share = (written * true).sum() / (logits(0).sigmoid() * true).sum().clamp(min=TINY)
        known, new = (Weights(*_rounded(row)) for row in first + moves[0])
        midpoint, softness, share = _rounded(torch.stack([*kernel(), share.clamp(max=1)]))
        offsets = zip(trained, _rounded(moves[2]), strict=True)
    return Fitted(
        midpoint=midpoint,
        softness=softness,
        known=known,
        new=new,
        offsets={word: offset for word, offset in offsets if abs(offset) >= 0.01},
        written=share,
    )


def _rounded(values: Tensor) -> list[float]:
    return [round(value, 4) for value in values.tolist()]
