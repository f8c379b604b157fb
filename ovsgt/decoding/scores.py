"""From fused edges to a score for each predicate that the user offers."""

import math
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.core import grammar, words
from ovsgt.decoding.counts import Counts
from ovsgt.decoding.credit import Evidence, Heirs, Judge, blend, usage, without_rare
from ovsgt.decoding.layout import CONVERSES
from ovsgt.decoding.params import DecodingParams
from ovsgt.graphs.batch import Batch
from ovsgt.model.network import Network

CHUNK_SCORES = 2**19
UNBOUNDED = 1e4  # Above any log score. Infinity could not be added to that of a box with no chance.
INFLECTION = 0.99  # The least cosine between two forms of one phrase.
RARITY = 0.75  # At 1 the ranking would be the best for R + balance · mR if p were exact.


class PredicateScorer:
    """A network's log scores for one list of predicates, seen in training or not."""

    def __init__(
        self,
        network: Network,
        predicates: Sequence[str],
        embeddings: Tensor,
        params: DecodingParams,
        unused: Collection[str] = (),
    ) -> None:
        """`embeddings` [n, T] are those of the predicates that are new, in their order.

        Of those, the `unused` were on offer to train's annotators, and so are known to be rare.
        """
        self.network, self.params, self.predicates = network, params, list(predicates)
        device, trained, self.seen = (
            network.device,
            network.card.predicates,
            len(network.predicates),
        )
        self.counts = Counts(network.triples, len(network.names), self.seen)
        self.indices = torch.from_numpy(words.lookup(predicates, trained)).to(device, torch.long)
        is_new = self.indices < 0
        self.indices[is_new] = self.seen + torch.arange(len(embeddings), device=device)
        embeddings = embeddings.to(device)
        every = network.senses(torch.cat([network.predicates, embeddings]), "predicates")
        self.asked, self.vectors = every[self.indices], network.seen_vectors()
        self.known = every[: self.seen]
        self.by_cosine = params.new_words == "cosine"
        if self.by_cosine:
            self.vectors = torch.cat([self.vectors, network.predicate_vectors(embeddings)])

        # A passive is its active phrase on the reversed pair, unless annotators' own use of it
        # must decide. Else no credit crosses from one form to another.
        theirs, ours = (_forms(phrases, device) for phrases in (trained, predicates))
        inflected = _inflections(trained, predicates, device)
        has_active = (inflected & ~theirs[:, 1:]).any(dim=0)
        self.reversed = ours[:, 1] & (is_new | (has_active & params.truth)) & (not self.by_cosine)
        ours[:, 1] &= ~self.reversed
        self.has_passive = bool(self.reversed.any())
        # A noun resembles its object, and the photo of it, without saying anything of the pair.
        nouns = torch.from_numpy(words.lookup(predicates, network.card.names) >= 0).to(device)
        gerunds = torch.tensor([phrase.endswith("ing") for phrase in predicates], device=device)
        self.verbs = ~nouns | gerunds | inflected.any(dim=0)
        cosines = self.known @ self.asked.T
        cosines = cosines.where(~inflected, cosines.clamp(min=INFLECTION))
        self.cosines = cosines.where((theirs[:, None] == ours).all(dim=2), -1)
        own = (self.indices == torch.arange(self.seen, device=device)[:, None]).float()
        self.heirs = Heirs(self.cosines.clamp(max=1 - 1e-6).maximum(2 * own - 1))

        wanted = torch.tensor([phrase not in unused for phrase in predicates], device=device)
        self.novel, self.refused = is_new & wanted, is_new & ours[:, 0]
        self.bonus = self._bonus(self.heirs(network.shares[None])[0])

    def _bonus(self, shares: Tensor) -> Tensor:
        """The factor [P] that `balance` gives each word, by the `shares` [P] that it inherits."""
        counted = shares >= self.network.shares.min()
        usual = shares.where(counted, self.network.shares.median())
        extra = self.params.balance * (counted.sum().clamp(min=1) * usual) ** -RARITY
        return (1 + extra) / (1 + extra @ shares)

    @cached_property
    def judged(self) -> Tensor:
        """The `cosines` [K, P] by which the judge goes."""
        return without_rare(self.cosines, self.network.shares)

    @cached_property
    def judge(self) -> Judge:
        return Judge.of(self.judged, self.network.card.predicates, self.params.predicates)

    @cached_property
    def blend(self) -> Tensor:
        """[K, P], and 0 for a word that the judge knows as trained."""
        weights, new = torch.zeros_like(self.cosines), self.judged.amax(dim=0) < INFLECTION
        if new.any():
            cosines = self.known @ self.asked[new].T
            weights[:, new] = blend(self.known, self.network.frequencies, cosines)
        return weights

    @cached_property
    def converses(self) -> Tensor:
        """The indices [2, ·] of some trained predicates, and of their converses."""
        trained = self.network.card.predicates
        both = np.stack([words.lookup(side, trained) for side in (CONVERSES, CONVERSES.values())])
        return torch.from_numpy(both[:, both.min(axis=0) >= 0]).to(self.network.device, torch.long)

    @property
    def objects(self) -> Tensor:
        """How often each trained predicate has each name as its object [K, V]."""
        return self.counts.by_object[:-1].T

    @cached_property
    def usage(self) -> Tensor:
        return usage(self.objects, self.judged)

    @cached_property
    def novelty(self) -> Tensor | None:
        """What a new word's chance counts for in a ranking [P], as far as it inherits nothing.

        A long list shares one weight.
        """
        if not (count := int(self.novel.sum())):
            return None
        weight = self.params.predicates.written * math.exp(self.params.novelty)
        inherits = torch.zeros_like(self.bonus)
        inherits.scatter_reduce_(0, self.heirs.heirs, self.heirs.shares, "amax")
        return self.novel * (1 - inherits) * weight * min(1, self.seen / count)


def _inflections(trained: Sequence[str], asked: Sequence[str], device: torch.device) -> Tensor:
    """Whether they are forms of one phrase [K, P]."""
    stems = list(map(grammar.stem, trained))
    theirs, ours = words.lookup(stems, stems), words.lookup(map(grammar.stem, asked), stems)
    return torch.from_numpy(theirs[:, None] == ours).to(device)


def _forms(phrases: Sequence[str], device: torch.device) -> Tensor:
    """Whether each is negated, and whether it is passive [P, 2]."""
    forms = [(grammar.is_negated(phrase), grammar.is_passive(phrase)) for phrase in phrases]
    return torch.tensor(forms, device=device)


class EdgeScores:
    """A batch's log scores, computed on demand: [E, P] would not fit with a large vocabulary.

    They are chances of being true if `params.truth`, and else of being what an annotator writes.
    """

    def __init__(
        self, scorer: PredicateScorer, batch: Batch, names: Tensor, labels: Tensor
    ) -> None:
        """`names` [V, T] starts with the network's own, and `labels` [N] are indices into it."""
        network, self.scorer, self.batch = scorer.network, scorer, batch
        self.names, nodes = names[labels], torch.arange(labels.shape[0], device=labels.device)
        self.fused = network.fuse(batch, self.names, nodes, scorer.params.tde)
        self.known = torch.where(labels < len(network.names), labels, -1)
        self.labels, self.kinds = labels, names.shape[0]

    @cached_property
    def _cosines(self) -> tuple[Tensor, Tensor, Tensor]:
        """Of each node's name [N, P] and of its region [N, P] with the predicates; the regions."""
        asked, network = self.scorer.asked * self.scorer.verbs[:, None], self.scorer.network
        regions = network.regions(self.batch, network.card.scene_columns)
        return self.names @ asked.T, regions @ asked.T, regions

    @cached_property
    def _gates(self) -> Tensor:
        """log p(related) [E], or 0 if the network has no output of its own for it."""
        network = self.scorer.network
        gates = F.logsigmoid(network.transformer.relatedness(self.fused[0]))
        return gates * network.card.has_relatedness

    @cached_property
    def _rivals(self) -> Tensor:
        """`Evidence.rival` [E]. Of two people by a horse, the likelier rider is the rider."""
        gates = self._gates
        groups = self.batch.objects * self.kinds + self.labels[self.batch.subjects]
        best = gates.new_full([self.labels.shape[0] * self.kinds], -torch.inf)
        return gates - best.scatter_reduce(0, groups, gates, "amax")[groups]

    def _classify(self, edges: Tensor) -> tuple[Tensor, Tensor]:
        """p(predicate | related) for the scorer's `vectors`, and log p(related)."""
        scorer, share = self.scorer, self.scorer.params.frequency_share
        log_p, related = scorer.network.classify([z[edges] for z in self.fused], scorer.vectors)
        p = log_p.exp_()
        if share:
            ends = self.batch.subjects[edges], self.batch.objects[edges]
            counted = scorer.counts.probabilities(*(self.known[end] for end in ends))
            p[:, : scorer.seen].lerp_(counted, share)
        return p, related

    def evidence(self, edges: Tensor) -> Evidence:
        (p, related), (names, photos, regions) = self._classify(edges), self._cosines
        s, o, p = self.batch.subjects[edges], self.batch.objects[edges], p[:, : self.scorer.seen]
        return Evidence.of(
            p,
            related,
            blend=p.sqrt() @ self.scorer.blend,
            name=names[o],
            photo=photos[s] + photos[o],
            usage=p @ self.scorer.usage,
            rival=self._rivals[edges, None],
            named=((regions[s] + regions[o]) * self.names[o]).sum(dim=1, keepdim=True),
        )

    def _chances(self, evidence: Evidence) -> Tensor:
        return F.logsigmoid(self.scorer.judge(evidence)).masked_fill_(
            self.scorer.refused, -torch.inf
        )

    def forwards(self, edges: Tensor) -> Tensor:
        """`of`, but with the scorer's `reversed` phrases not yet reversed."""
        scorer = self.scorer
        if scorer.params.truth:
            return self._chances(self.evidence(edges))
        if scorer.by_cosine:
            p, related = self._classify(edges)
            novelty = scorer.params.novelty * (scorer.indices >= scorer.seen)
            return (p[:, scorer.indices] * scorer.bonus).log_() + related + novelty
        if scorer.novelty is None:
            return self._inherited(edges, *self._classify(edges)).log_()
        evidence = self.evidence(edges)
        inherited = self._inherited(edges, evidence.trained, evidence.gate)
        return inherited.maximum(scorer.novelty * self._chances(evidence).exp()).log()

    def _inherited(self, edges: Tensor, p: Tensor, related: Tensor) -> Tensor:
        """What the offered predicates get of the trained ones' probabilities, from `_classify`."""
        scorer, written = self.scorer, p * related.exp()
        if weight := scorer.params.converse_weight:
            (own, converse), (p, related) = scorer.converses, self._classify(self._opposites[edges])
            written[:, own] += weight * p[:, converse] * related.exp()
        return scorer.heirs(written) * scorer.bonus

    @cached_property
    def _opposites(self) -> Tensor:
        """The edge [E] that joins each edge's nodes the other way."""
        s, o, nodes = self.batch.subjects, self.batch.objects, len(self.known)
        keys, order = (s * nodes + o).sort()
        return order[torch.searchsorted(keys, o * nodes + s)]

    def of(self, edges: Tensor) -> Tensor:
        scores = self.forwards(edges)
        if not self.scorer.has_passive:
            return scores
        return self.forwards(self._opposites[edges]).where(self.scorer.reversed, scores)

    def chunks(self, edges: Tensor | None = None) -> tuple[Tensor, ...]:
        """Some edges or all, in parts whose scores fit in memory."""
        width = self.scorer.seen + len(self.scorer.predicates)
        if edges is None:
            edges = torch.arange(len(self.batch.objects), device=self.known.device)
        return edges.split(max(CHUNK_SCORES // width, 32))

    def best(self, edges: Tensor | None = None) -> Tensor:
        return torch.cat([self.of(part).amax(dim=1) for part in self.chunks(edges)])

    def ceiling(self) -> Tensor:
        """Where words only inherit, none gets more than all of the pair's chance to be related."""
        scorer, params = self.scorer, self.scorer.params
        others = params.truth, params.converse_weight, scorer.by_cosine, scorer.has_passive
        if any(others) or scorer.novelty is not None or not scorer.network.card.has_relatedness:
            return torch.full_like(self._gates, UNBOUNDED)
        return self._gates + scorer.bonus.max().log()
