"""Fitting a `Judge` to cases whose truth is known, by maximum likelihood."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.decoding.credit import (
    TINY,
    Evidence,
    Fitted,
    Judge,
    Weights,
    blend,
    likeness,
    usage,
    without_rare,
)
from ovsgt.decoding.scores import PredicateScorer

STEPS = 60
CAUTION = 1  # Holds each number near its start, where there are few cases.


class Cases(NamedTuple):
    """n boxes or pairs, each with P words that are true or false of it."""

    evidence: Evidence
    true: Tensor  # [n, P] from 0 to 1
    counts: Tensor  # [n, P] how many cases each stands for; 0 where the truth is unknown


class View(NamedTuple):
    """The cases with some trained words hidden from each asked one, so that it is as if new."""

    evidence: Evidence
    cosines: Tensor  # [K, P], with -1 for the hidden
    total: Tensor | float = 1  # [n, P] the probability of the others


def hide(evidence: Evidence, scorer: PredicateScorer, hidden: Tensor) -> View:
    """The `scorer`'s evidence without the trained words that are `hidden` [K, P]."""
    hidden, known, counts = hidden & ~hidden.all(dim=0), scorer.known, scorer.network.frequencies
    cosines = without_rare(scorer.cosines.masked_fill(hidden, -1), scorer.network.shares)
    blends = torch.zeros_like(cosines)
    for word, left in enumerate(~hidden.T):
        own = scorer.cosines[left, word, None]
        blends[left, word] = blend(known[left], counts[left], own)[:, 0]
    p = evidence.trained
    total = (p @ (~hidden).float()).clamp(min=1e-3)
    evidence = evidence._replace(
        blend=p.sqrt() @ blends * total.rsqrt(), usage=p @ usage(scorer.objects, cosines) / total
    )
    return View(evidence, cosines, total)


def fit(cases: Cases, cosines: Tensor, trained: list[str], as_new: Sequence[View] = ()) -> Fitted:
    """The numbers under which the cases are likeliest, as they are and in the views `as_new`.

    `cosines` [K, P] are between the `trained` words and the asked ones. Nobody knows how common a
    new word is, so in those views each word has a bias of its own, which is then thrown away, and
    the common words count for less.
    """
    start = Fitted()
    first = cosines.new_tensor([start.known, start.new])
    shapes = first.shape, [len(trained)], [cosines.shape[1]]
    moves = [first.new_zeros(shape).requires_grad_() for shape in shapes]
    views, uses = [View(cases.evidence, cosines), *as_new], cases.true.sum(dim=0).clamp(min=1)
    evened = cases.counts * uses.rsqrt() * uses.sum() / uses.sqrt().sum()

    photos = cases.evidence.photo.where(cases.true > 0.5, torch.nan).nanquantile(0.75, dim=0)
    typical = round(float(photos.nanmedian().nan_to_num()), 4) or start.typical

    def judge(view: View) -> Judge:
        known, new = first + moves[0]
        return Judge(likeness(view.cosines), known, new, moves[1], typical)

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = CAUTION * torch.cat([move.flatten() for move in moves]).square().sum()
        for n, view in enumerate(views):
            logits = judge(view)(view.evidence, view.total) + (moves[2] if n else 0)
            total = total + F.binary_cross_entropy_with_logits(
                logits, cases.true, evened if n else cases.counts, reduction="sum"
            )
        total.backward()
        return total.detach()

    optimiser = torch.optim.LBFGS(moves, max_iter=STEPS, line_search_fn="strong_wolfe")
    with torch.enable_grad():
        optimiser.step(loss)
    with torch.no_grad():
        plain = judge(views[0])
        written = (cases.evidence.trained @ plain.synonyms) * cases.evidence.gate.exp()
        true = cases.true * cases.counts
        share = (written * true).sum() / (plain(cases.evidence).sigmoid() * true).sum().clamp(
            min=TINY
        )
        known, new = (Weights(*_rounded(row)) for row in first + moves[0])
        offsets = zip(trained, _rounded(moves[1]), strict=True)
    return Fitted(
        known=known,
        new=new,
        offsets={word: offset for word, offset in offsets if abs(offset) >= 0.01},
        typical=typical,
        written=round(min(float(share), 1), 4),
    )


def _rounded(values: Tensor) -> list[float]:
    return [round(value, 4) for value in values.tolist()]
