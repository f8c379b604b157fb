"""The trained networks, as one module: tensors in, tensors out."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovsgt.detection.head import BoxHead
from ovsgt.encoders.storage import unpack
from ovsgt.graphs.batch import Batch
from ovsgt.model import geometry
from ovsgt.model.card import Card
from ovsgt.model.kept import KeptNamer
from ovsgt.model.namer import Namer
from ovsgt.model.transformer import GraphTransformer, Inputs


class Network(nn.Module):
    """It was trained on V names and K predicates, whose text embeddings are T wide."""

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card
        text, width, seen = card.text_width, card.model.width, len(card.predicates)
        visual = sum(block.width for block in card.storage)
        self.transformer = GraphTransformer(
            card.model, text_width=text, visual_width=visual, eigenvectors=card.graph.eigenvectors
        )
        self.namer = Namer(card, visual)
        self.kept = KeptNamer(card, card.kept_namer) if card.kept_namer else None
        self.box_head = (
            BoxHead(head, head.channels).requires_grad_(False) if (head := card.box_head) else None
        )
        self.names = nn.Buffer(torch.zeros(len(card.names), text))
        self.predicates = nn.Buffer(torch.zeros(seen, text))
        self.centres = nn.Buffer(torch.zeros(2, text))  # The mean name and the mean predicate.
        # What training adds to the predicates' embeddings: Table 4's "fine-tuned CLIP".
        self.tuning = nn.Parameter(torch.zeros_like(self.predicates), requires_grad=False)
        self.frequencies = nn.Buffer(torch.zeros(seen))
        self.triples = nn.Buffer(torch.zeros(card.triples, 4, dtype=torch.int32))  # For `Counts`.
        # The training means of `Inputs`, end to end, for TDE.
        position = self.transformer.position.in_features
        self._input_widths = [width, width, position, geometry.edge_width(card.model.edges)]
        self.input_means = nn.Buffer(torch.zeros(sum(self._input_widths)))

    @property
    def device(self) -> torch.device:
        return self.names.device

    def forward(
        self, batch: Batch, names: Tensor, labels: Tensor, predicates: Tensor, tde: bool = False
    ) -> tuple[Tensor, Tensor]:
        """log p(predicate | related) [E, P] and log p(related) [E, 1] for a batch's edges.

        The nodes' `labels` [N] point at `names` [·, T], from `name_vectors`. `predicates` [P, T]
        are the K `seen_vectors`, whose probabilities sum to 1, and then any `predicate_vectors`.
        """
        return self.classify(self.fuse(batch, names, labels, tde), predicates)

    def fuse(self, batch: Batch, names: Tensor, labels: Tensor, tde: bool = False) -> list[Tensor]:
        """The fused edges [E, D], and with `tde` those of average objects in the same layout."""
        worlds = [inputs := self.inputs(batch, names, labels)]
        if tde:
            means = self.mean_inputs(inputs)
            worlds.append(inputs._replace(names=means.names, visual=means.visual))
        return [self.transformer(x, batch.subjects, batch.objects) for x in worlds]

    def classify(self, fused: Sequence[Tensor], predicates: Tensor) -> tuple[Tensor, Tensor]:
        """The second half of `forward`, which can take a few edges at a time.

        TDE (§3.6) is Y(X, Z) - Y(X*, Z) + Y(X*, Z*), with each Y measured from Y(X*, Z*). It picks
        the predicate. Whether a pair is related at all is judged from the real inputs.
        """
        card, transformer, seen = self.card, self.transformer, len(self.card.predicates)
        temperature = card.temperature if card.has_relatedness else card.focal_temperature
        real, *imagined = (transformer.cosines(z, predicates) for z in fused)
        y = (real + self.prior(predicates.shape[0])) / temperature
        if card.has_relatedness:
            related = F.logsigmoid(transformer.relatedness(fused[0]))[:, None]
        else:
            y = F.logsigmoid(y)  # The p_ij of Eq. 12.
            related = y[:, :seen].logsumexp(1, keepdim=True)
        if imagined:
            y = (real - imagined[0]) / temperature
        return y - y[:, :seen].logsumexp(1, keepdim=True), related

    def name(self, batch: Batch, detected: bool, names: Tensor | None = None) -> Tensor:
        """The probability [N, V + U] that each box is an object with each name.

        `names` [V + U, T], from `name_vectors`, are `card.names` and then any new ones.
        """
        names = self.name_vectors(self.names) if names is None else names
        return self.namer(batch, self.visual(batch.features), names, detected)

    def visual(self, rows: Tensor) -> Tensor:
        """Stored rows [N, bytes] → the encoders' features [N, ·]."""
        return unpack(rows, self.card.storage)

    def regions(self, batch: Batch, columns: int | None) -> Tensor:
        """The boxes as unit vectors [N, T] in the text's space; 0 without a photo or `columns`."""
        regions = self.names.new_zeros(batch.boxes.shape[0], self.card.text_width)
        if columns is None:
            return regions
        centred = self.visual(batch.features) - self.namer.appearance.mean
        seen = F.normalize(centred[:, columns : columns + self.card.text_width])
        return regions.index_copy(0, batch.feature_rows, seen)

    def inputs(self, batch: Batch, names: Tensor, labels: Tensor) -> Inputs:
        return self.transformer.inputs(batch, self.visual(batch.features), names, labels)

    def mean_inputs(self, like: Inputs) -> Inputs:
        means = self.input_means.split(self._input_widths)
        return Inputs(*(mean.expand_as(part) for mean, part in zip(means, like, strict=True)))

    @property
    def shares(self) -> Tensor:
        """How common each trained predicate is [K]."""
        return self.frequencies / self.frequencies.sum()

    def prior(self, predicates: int) -> Tensor:
        """What frequency adds to the similarity of the seen predicates and any others: τ log p(k).

        A predicate that training never saw gets the seen ones' mean, and so no head start.
        """
        seen = self.card.model.frequency_prior * self.card.temperature * self.shares.log()
        return torch.cat([seen, seen.mean().expand(predicates - seen.shape[0])])

    def _centred(self, embeddings: Tensor, centre: Tensor) -> Tensor:
        return F.normalize(embeddings - self.card.model.centre_text * centre)

    def name_vectors(self, embeddings: Tensor) -> Tensor:
        """Text embeddings of any names [·, T] → the unit vectors that the networks use."""
        return self._centred(embeddings, self.centres[0])

    def predicate_vectors(self, embeddings: Tensor) -> Tensor:
        """Text embeddings of any predicates [P, T] → the unit vectors p_k of Eq. 2."""
        return self._centred(embeddings, self.centres[1])

    def senses(self, embeddings: Tensor, kind: Literal["names", "predicates"]) -> Tensor:
        """Unit vectors [·, T] that tell which words mean the same.

        They are centred whatever the networks read: as they come, all words are nearly alike.
        """
        return F.normalize(embeddings - self.centres[int(kind == "predicates")])

    def seen_vectors(self) -> Tensor:
        """p_k [K, T] of the predicates that training saw."""
        return self.predicate_vectors(self.predicates + self.tuning)
