"""From the namer's beliefs to a score for each name that the user offers."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.decoding.credit import ITSELF, KIN, TINY, Evidence, Fitted, Heirs, Judge, likeness
from ovsgt.graphs.batch import Batch
from ovsgt.model.network import Network

GLIMPSED = 80


@dataclass(frozen=True)
class Names:
    """The words that objects may bear: the network's own, then any others."""

    network: Network
    words: list[str]
    vectors: Tensor  # [·, T] as the networks read them
    senses: Tensor  # [·, T] for comparing them
    offered: Tensor  # [·] whether the namer may give each
    fitted: Fitted

    @staticmethod
    def of(
        network: Network,
        others: Sequence[str],
        embeddings: Tensor,
        offered: Collection[str],
        fitted: Fitted,
    ) -> Names:
        """`embeddings` [·, T] are those of the `others`, which the network does not know."""
        every = torch.cat([network.names, embeddings.to(network.device)])
        words, wanted = [*network.card.names, *others], set(offered)
        chosen = torch.tensor([word in wanted for word in words], device=network.device)
        vectors, senses = network.name_vectors(every), network.senses(every, "names")
        return Names(network, words, vectors, senses, chosen, fitted)

    @cached_property
    def competing(self) -> Tensor:
        """The indices [K] of the names that the namer weighs: the trained and the offered ones."""
        trained = torch.arange(len(self.words), device=self.offered.device) < len(
            self.network.names
        )
        return (trained | self.offered).nonzero()[:, 0]

    @cached_property
    def _columns(self) -> Tensor:
        return self.offered.nonzero()[:, 0]

    @cached_property
    def _vectors(self) -> tuple[Tensor, Tensor]:
        return self.vectors[self.competing], self.vectors[self.offered]

    @cached_property
    def cosines(self) -> Tensor:
        """Of the competing names with the offered ones [K, P]. Only a name's own is 1."""
        own = self.competing[:, None] == self._columns
        cosines = self.senses[self.competing] @ self.senses[self.offered].T
        return cosines.clamp(max=1 - 1e-6).masked_fill(own, 1)

    @cached_property
    def _heirs(self) -> Heirs:
        return Heirs(self.cosines)

    @cached_property
    def _judge(self) -> Judge:
        words = [self.words[n] for n in self.competing.tolist()]
        return Judge.of(self.cosines, words, self.fitted)

    @cached_property
    def _kin(self) -> Tensor:
        """How far each competing name is a far commoner word for each offered one [K, P]."""
        own = self.network.namer.prior
        prior = torch.cat([own, own.mean().expand(len(self.competing) - len(own))])
        commoner = prior[:, None] > prior[self.offered[self.competing]] + math.log(10)
        return likeness(self.cosines, KIN).exp() * commoner

    def written(self, batch: Batch, detected: bool) -> Tensor:
        """The probability [N, K] that an annotator gives a box each competing name."""
        network, trained = self.network, len(self.network.names)
        if not network.kept or len(self.competing) == trained:
            return network.name(batch, detected, self._vectors[0])
        vectors, heirs = self._kept
        new = network.kept(batch, network.visual(batch.features), vectors, detected) @ heirs
        own = network.name(batch, detected) * (1 - new.sum(dim=1, keepdim=True))
        return torch.cat([own, new], dim=1)

    @cached_property
    def _kept(self) -> tuple[Tensor, Tensor]:
        """The names [·, T] that the kept namer weighs, and what each leaves to the new [·, U]."""
        network, new = self.network, self.competing[len(self.network.names) :]
        assert network.kept
        theirs = network.senses(network.kept.names, "names")
        lacking = new[(theirs @ self.senses[new].T).amax(dim=0) < ITSELF]
        vectors = torch.cat([network.name_vectors(network.kept.names), self.vectors[lacking]])
        heirs = Heirs(torch.cat([theirs, self.senses[lacking]]) @ self.senses[new].T)
        return vectors, F.one_hot(heirs.heirs, len(new)) * heirs.shares[:, None]

    def evidence(self, batch: Batch, beliefs: Tensor) -> Evidence:
        """From what is `written`."""
        real = beliefs.sum(dim=1, keepdim=True).clamp(min=TINY)
        photo = self.network.regions(batch, self.network.card.text_columns) @ self._vectors[1].T
        return Evidence.of(beliefs / real, real.log(), photo=photo, kin=beliefs / real @ self._kin)

    def beliefs(self, batch: Batch, written: Tensor, truth: bool) -> Tensor:
        """The chance [N, ·] that each offered name is true, or else that it is the annotator's."""
        if truth:
            absent = F.logsigmoid(-self._judge(self.evidence(batch, written)))
            scores = -(absent / self.fitted.boxed).expm1()
        else:
            scores = self._heirs(written)
        beliefs = scores.new_zeros(scores.shape[0], len(self.words))
        return beliefs.index_copy(1, self._columns, scores)

    def glimpsed(self, written: Tensor) -> dict[str, float]:
        """The names that are likeliest in one photo, offered or not, each at its best box."""
        best = F.pad(written, (0, 0, 0, 1)).amax(dim=0).topk(min(GLIMPSED, written.shape[1]))
        found = zip(self.competing[best.indices].tolist(), best.values.tolist(), strict=True)
        return {self.words[n]: round(p, 4) for n, p in found}
