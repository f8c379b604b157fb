"""No figure counts an image that a model, its starting weights or its frozen models trained on."""

from collections.abc import Iterable

import numpy as np

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import SPLITS, TEST, TRAIN, VALIDATION, Annotations
from ovsgt.data import seen


def training_marks(data: Annotations, marks: np.ndarray, folders: Iterable[str]) -> np.ndarray:
    """The marks of train's images, and of those that the weights in `folders` were trained on.

    Refuses data whose validation or test split has no other image.
    """
    folders = list(dict.fromkeys(folders))
    trained_on = seen.merge(marks[data.split(TRAIN)], seen.read(*folders))
    fresh = seen.fresh(data, marks, trained_on)
    for split in VALIDATION, TEST:
        if not fresh[images := data.split(split)].any():
            culprits = [f for f in folders if seen.among(marks[images], seen.read(f)).any()]
            raise InputError(
                f"every {SPLITS[split]} image is among the training images of "
                f"{' or '.join(culprits) or 'this data'}, so no figure would mean anything; "
                "give other images, or start from other weights"
            )
    return trained_on
