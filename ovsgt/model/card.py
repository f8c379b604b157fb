"""All of a trained model that is not a tensor: what `model.json` holds."""

from typing import Any

from ovsgt.core.params import Count, Natural, Positive, params
from ovsgt.detection.head import HeadCard
from ovsgt.detection.source import DetectorParams
from ovsgt.encoders.storage import Block
from ovsgt.graphs.structure import GraphParams
from ovsgt.model.transformer import ModelParams
from ovsgt.runtime.backbone import BackboneParams
from ovsgt.runtime.hub import Pretrained


@params
class DetectorCard(DetectorParams, Pretrained):
    classes: list[str]


@params
class EncoderCard(BackboneParams, Pretrained):
    kind: str
    storage: list[Block]


@params
class TextCard(Pretrained):
    name_prompts: list[str]
    predicate_prompts: list[str]


@params
class KeptCard:
    """What gives a starting model's namer its shape."""

    names: list[str]
    visual_width: Count
    namer_width: Natural
    text_columns: Natural
    context_rounds: Natural


@params
class Card:
    model: ModelParams
    graph: GraphParams
    detector: DetectorCard | None  # None where the box head works alone.
    box_head: HeadCard | None = None
    encoders: list[EncoderCard]
    text: TextCard
    text_width: Count
    names: list[str]  # Those of the training split.
    predicates: list[str]  # Those that training saw.
    held_out: list[str]
    kept: Natural = 0  # So many of the last `predicates` come from the starting model alone.
    inherited: tuple[str, ...] = ()  # Other predicates, which the starting weights had learnt.
    kept_namer: KeptCard | None = None
    triples: Count  # How many distinct ones training saw.
    knows_photos: bool
    namer_width: Natural
    text_columns: Natural | None  # The first of a box's features that lie in the text's space.
    context_rounds: Natural
    has_relatedness: bool
    temperature: Positive
    focal_temperature: Positive
    precision: str
    training: dict[str, Any] | None = None  # Its data, params and validation score, for people.

    @property
    def storage(self) -> list[Block]:
        """The blocks of a box's stored row."""
        return [block for encoder in self.encoders for block in encoder.storage]

    @property
    def features(self) -> list[tuple[str, str, int]]:
        """For each of a box's features: its encoder's kind and revision, and its place there."""
        return [
            (encoder.kind, encoder.revision, n)
            for encoder in self.encoders
            for n in range(sum(block.width for block in encoder.storage))
        ]

    @property
    def scene_columns(self) -> int | None:
        """Like `text_columns`, but of the last such encoder: predicates are compared with it."""
        start, found = 0, None
        for encoder in self.encoders:
            found = start if encoder.revision == self.text.revision else found
            start += sum(block.width for block in encoder.storage)
        return None if self.text_columns is None else found

    @property
    def pretrained(self) -> list[Pretrained]:
        return [*filter(None, [self.detector, self.box_head]), *self.encoders, self.text]
