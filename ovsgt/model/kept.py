"""The namer of the model that a tuned one started from. It answers for the names of that one."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from ovsgt.graphs.batch import Batch
from ovsgt.model.card import Card, KeptCard
from ovsgt.model.namer import Namer


class KeptNamer(nn.Module):
    """Tuning leaves it alone, since it would teach that none of its V names ever occurs."""

    def __init__(self, card: Card, kept: KeptCard) -> None:
        super().__init__()
        own = replace(
            card,
            names=kept.names,
            namer_width=kept.namer_width,
            text_columns=kept.text_columns,
            context_rounds=kept.context_rounds,
        )
        self.namer = Namer(own, kept.visual_width)
        self.names = nn.Buffer(torch.zeros(len(kept.names), card.text_width))
        # Where the tuned model has each feature that this namer reads, or -1.
        self.columns = nn.Buffer(torch.zeros(kept.visual_width, dtype=torch.long))

    def forward(self, batch: Batch, visual: Tensor, names: Tensor, detected: bool) -> Tensor:
        """`Namer.forward`, from the tuned model's features [N, ·].

        One that it lacks is hidden, as dropout hid it in training.
        """
        present = self.columns >= 0
        shown = present / present.float().mean()
        return self.namer(batch, visual[:, self.columns], names, detected, shown)
