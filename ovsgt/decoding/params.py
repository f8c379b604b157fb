"""How scores become a scene graph. Evaluation and prediction differ only in these params."""

from dataclasses import replace
from typing import Literal, Self

from ovsgt.core.params import Share, Weight, params
from ovsgt.decoding.credit import Fitted
from ovsgt.graphs.choice import ChoiceParams


@params
class DecodingParams(ChoiceParams):
    balance: Weight = 0
    sgcls_factor: Weight = 1
    sgdet_factor: Weight = 1
    frequency_share: Share = 0.3
    converse_weight: Weight = 0
    related_names: bool = True
    tde: bool = False
    new_words: Literal["regression", "cosine"] = "regression"
    novelty: float = 1.6
    min_score: Weight = 0
    truth: bool = False  # Score the chance of being true, and not of being the annotator's word.
    names: Fitted = Fitted()
    predicates: Fitted = Fitted()
    exclusive: tuple[str, ...] = ()  # Trained predicates whose object has only one subject.
    shown_score: Weight = 0.075  # The display's `min_score`,
    shown_object_score: Share = 0.2  # its `min_object_score`,
    shown_names: tuple[str, ...] = ()  # and the trained words that it offers, if not all.
    shown_predicates: tuple[str, ...] = ()

    def for_task(self, task: str) -> Self:
        """With the `balance` of "predcls", "sgcls" or "sgdet"."""
        factors = {"predcls": 1, "sgcls": self.sgcls_factor, "sgdet": self.sgdet_factor}
        return replace(self, balance=self.balance * factors[task], sgcls_factor=1, sgdet_factor=1)

    def for_display(self) -> Self:
        """What `predict` shows by default: each thing once, and the chance that it is true.

        Recall rewards guessing, while a person minds every wrong name. These thresholds were set by
        looking at pictures of training and validation photos.
        """
        return replace(
            self,
            truth=True,
            balance=0,
            related_names=False,
            max_objects=100,
            names_per_box=1,
            min_object_score=self.shown_object_score,
            same_name_iou=0.3,
            same_box_iou=0.6,
            piece_share=0.65,
            holder_share=0.7,
            sure_detection=0.85,
            vote_iou=0.4,
            vote_power=8,  # A plain mean shrinks a large box, and cuts off its head.
            min_score=self.shown_score,
        )
