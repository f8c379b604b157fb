"""How scores become a scene graph. Evaluation and prediction differ only in these params."""

from dataclasses import replace
from typing import Literal, Self

from ovsgt.core.params import Count, Share, Weight, params


@params
class DecodingParams:
    balance: Weight = 0
    frequency_share: Share = 0.3
    tde: bool = False
    new_words: Literal["regression", "cosine"] = "regression"
    novelty: float = 0
    max_objects: Count = 30
    names_per_box: Count = 3
    min_object_score: Share = 0
    same_name_iou: Share = 0.4  # Two boxes of one name that overlap more are one object.
    same_box_iou: Share = 1  # So are these, whatever their names.
    piece_share: Share = 1  # A box that lies further inside a better namesake is a piece of it.
    sure_detection: Share | None = None  # From this confidence on, the box source is believed.
    min_score: Weight = 0

    def for_display(self) -> Self:
        """What `predict` shows by default: each thing once, and scores that are probabilities.

        Recall rewards guessing, while a person minds every wrong name. These thresholds were set by
        looking at pictures of training and validation photos.
        """
        return replace(
            self,
            balance=0,
            max_objects=100,
            names_per_box=1,
            min_object_score=0.2,
            same_box_iou=0.6,
            piece_share=0.7,
            sure_detection=0.85,
            min_score=0.075,
        )
