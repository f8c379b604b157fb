"""Eq. 8: the weighted sum of the losses, for a batch of labelled graphs."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.graphs.batch import Batch
from ovsgt.model.network import Network
from ovsgt.runtime.device import autocast
from ovsgt.training.loop import Objective
from ovsgt.training.losses import TERMS, LossParams, Outcome


class RelationObjective(Objective):
    def __init__(
        self, network: Network, params: LossParams, held_out: Tensor, compiled: bool = False
    ) -> None:
        """`held_out` [H, T] embeds the predicates that may serve as negatives only (§3.2)."""
        super().__init__()
        self.network, self.params = network, params
        self.weights = {name: getattr(params, name) for name in TERMS if getattr(params, name)}
        self.names = network.name_vectors(network.names)
        self.negatives = network.predicate_vectors(
            held_out[: None if params.held_out_negatives else 0]
        )
        self.prior = network.prior(len(network.predicates) + len(self.negatives))
        network.transformer.related.requires_grad_(params.relatedness > 0)
        fuse = network.transformer.forward
        self.fuse = torch.compile(fuse, dynamic=True) if compiled else fuse

    def forward(
        self, batch: Batch, labels: Tensor, chosen: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        network, transformer = self.network, self.network.transformer
        inputs = network.inputs(batch, self.names, labels)
        fused = self.fuse(inputs, batch.subjects, batch.objects, chosen)
        with autocast("fp32", fused.device):
            predicates = torch.cat([network.seen_vectors(), self.negatives])
            # With a separate "related at all?" output, only labelled edges need their cosines.
            scored = fused[: len(targets)] if self.params.relatedness else fused
            outcome = Outcome(
                cosines=transformer.cosines(scored, predicates) + self.prior,
                targets=F.pad(targets, (0, len(self.negatives))),
                relatedness=transformer.relatedness(fused),
                predicates=predicates,
                frequencies=F.pad(network.frequencies, (0, len(self.negatives))),
            )
            sums, counts = zip(
                *(TERMS[name](outcome, self.params) for name in self.weights), strict=True
            )
        return torch.stack(sums), torch.stack(counts)
