"""Calibration: from images whose annotations are taken as whole, the chance that a word is true."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ovsgt.core import ragged, words
from ovsgt.core.boxes import intersection, iou
from ovsgt.core.params import Share, Weight, params
from ovsgt.core.scenes import Scenes
from ovsgt.decoding.credit import ITSELF, Evidence, Fitted, Judge, likeness
from ovsgt.decoding.names import Names
from ovsgt.decoding.params import DecodingParams
from ovsgt.decoding.scores import EdgeScores, PredicateScorer
from ovsgt.evaluation.fitting import Cases, fit, hide
from ovsgt.graphs.batch import Nodes
from ovsgt.model.network import Network

IMAGES = 300  # These many suffice for a few numbers,
WORDS = 64  # and so do the most frequent of their words,
ROWS = 2500  # and these many boxes or pairs with a true word, and without one.
FAR = 0.6  # No synonym has a lower cosine.
SAME_BOX = 0.5  # The IoU from which a detected box is an annotated one.

Embed = Callable[[Sequence[str]], Tensor]


@params
class CalibrateParams:
    root: str | None
    words: str | None
    min_score: Weight
    min_object_score: Share


@dataclass(frozen=True)
class Sample:
    """Some images' truth, and their graphs."""

    truth: Scenes
    annotated: Nodes
    detected: Nodes | None  # Only where every image has a photo.
    whole: bool = True  # Else only the boxes that are the subject of something were asked about.


def _commonest(vocabulary: list[str], uses: Iterable[np.ndarray], barred: list[str]) -> list[str]:
    counts = np.bincount(np.concatenate([*uses]), minlength=len(vocabulary))
    ranked = (vocabulary[n] for n in np.argsort(-counts, kind="stable") if counts[n])
    return [word for word in ranked if word not in barred][:WORDS]


def _thinned(parts: list[Cases]) -> Cases:
    """A random few of the rows, each standing for those that are left out."""
    evidence = Evidence(*map(torch.cat, zip(*(part.evidence for part in parts), strict=True)))
    true, counts = torch.cat([p.true for p in parts]), torch.cat([p.counts for p in parts])
    has_true, random, chosen = true.any(dim=1).cpu().numpy(), np.random.default_rng(0), []
    for group in has_true, ~has_true:
        chosen.append(rows := random.permutation(np.flatnonzero(group))[:ROWS])
        counts[rows] *= group.sum() / max(len(rows), 1)
    rows = np.concatenate(chosen)
    return Cases(Evidence(*(part[rows] for part in evidence)), true[rows], counts[rows])


def with_synonyms(cases: Cases, cosines: Tensor) -> Cases:
    """An annotator writes one word of several. The others count as true as far as they are alike.

    Else the fit would push "man" and "men" apart, though they share their credit. `cosines`
    [K, P] are between the trained words and the asked ones.
    """
    own = cosines > ITSELF
    alike = (own.T.float() @ likeness(cosines).exp()).fill_diagonal_(1)
    return cases._replace(true=(cases.true @ alike).clamp(max=1))


def _pair_cases(sample: Sample, scorer: PredicateScorer, names: Names) -> Cases:
    device = scorer.network.device
    truth, batch = (
        sample.truth.with_vocabulary(names.words, scorer.predicates),
        sample.annotated.batch(),
    )
    s, o, (subjects, objects) = batch.subjects.numpy(), batch.objects.numpy(), truth.ends()
    edges = np.flatnonzero(np.isin(s, subjects) | np.isin(o, subjects) | sample.whole)
    nodes, listed = len(truth.boxes), truth.relations[:, 1] >= 0
    relations, rows = ragged.join((subjects * nodes + objects)[listed], (s * nodes + o)[edges])
    true = torch.zeros(len(edges), len(scorer.predicates), device=device)
    true[rows, truth.relations[listed][relations, 1]] = 1
    labels = torch.from_numpy(truth.labels).to(device).long()
    scores = EdgeScores(scorer, batch.to(device), names.vectors, labels)
    evidence = scores.evidence(torch.from_numpy(edges).to(device))
    return Cases(evidence, true, ~scorer.reversed * torch.ones_like(true))


def _box_cases(truth: Scenes, found: Nodes, names: Names) -> Cases:
    """A name is false in a photo that has none, and of a box that is only a part of one.

    Elsewhere in a photo that has the name, a second such thing may just lack its box.
    """
    offered = [word for word, on in zip(names.words, names.offered.tolist(), strict=True) if on]
    named = words.lookup(truth.names, offered)[truth.labels][:, None] == np.arange(len(offered))
    together = ragged.owners(found.offsets)[:, None] == ragged.owners(truth.box_offsets)
    ours, theirs = found.boxes[:, None], truth.boxes
    true, touching, present = (
        torch.from_numpy((mask & together) @ named).to(names.network.device)
        for mask in (iou(ours, theirs) >= SAME_BOX, intersection(ours, theirs) > 0, together)
    )
    batch = found.batch().to(names.network.device)
    evidence = names.evidence(batch, names.written(batch, detected=True))
    return Cases(evidence, true.float(), (touching | ~present).float())


@torch.no_grad()
def calibrate(
    network: Network,
    samples: Sequence[Sample],
    params: DecodingParams,
    embed_names: Embed,
    embed_predicates: Embed,
) -> DecodingParams:
    """`params` with the numbers that make scores hold on the `samples`, which share a vocabulary.

    A held-out predicate takes no part.
    """
    card, truths = network.card, [sample.truth for sample in samples]
    others = sorted({t.names[n] for t in truths for n in t.labels.tolist()} - set(card.names))
    offered = _commonest(truths[0].names, (t.labels for t in truths), [])
    names = Names.of(network, others, embed_names(others), offered, Fitted())
    params = replace(params, names=Fitted(), predicates=Fitted())

    uses = (truth.relations[:, 1] for truth in truths)
    if asked := _commonest(truths[0].predicates, uses, card.held_out):
        new = embed_predicates([phrase for phrase in asked if phrase not in card.predicates])
        scorer = PredicateScorer(network, asked, new, params)
        cases = _thinned([_pair_cases(sample, scorer, names) for sample in samples])
        cases = with_synonyms(cases, scorer.cosines) if samples[0].whole else cases
        views = [hide(cases.evidence, scorer, scorer.cosines > bar) for bar in (ITSELF, FAR)]
        params = replace(params, predicates=fit(cases, scorer.judged, card.predicates, views))
    if parts := [_box_cases(s.truth, s.detected, names) for s in samples if s.detected]:
        competing = [names.words[n] for n in names.competing.tolist()]
        cases = _thinned(parts)
        cases = with_synonyms(cases, names.cosines) if samples[0].whole else cases
        fitted = fit(cases, names.cosines, competing)
        if not samples[0].whole:
            # Not every thing has a box, so a true one's mean score is the share that do (Elkan and
            # Noto, 2008).
            chances = Judge.of(names.cosines, competing, fitted)(cases.evidence).sigmoid()
            boxed = (1 + (chances * cases.true).sum()) / (1 + cases.true.sum())
            fitted = replace(fitted, boxed=round(float(boxed), 4))
        params = replace(params, names=fitted)
    return params
