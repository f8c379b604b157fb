"""Users' own boxes, checked as a data set's are."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ovsgt.core.boxes import clip
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import Scenes
from ovsgt.data.formats.part import check_sizes
from ovsgt.data.formats.placement import SLACK
from ovsgt.data.formats.records import Record, check_box_convention, refuse, to_scenes
from ovsgt.data.photos import as_array


def as_record(
    name: str, boxes: ArrayLike, labels: Sequence[str | None] | None, size: tuple[int, int] | None
) -> Record:
    """The record of the arguments of `Model.predict`."""
    try:
        corners = as_array(boxes).astype(float).tolist()
        named = zip(
            [None] * len(corners) if labels is None else np.asarray(labels, object),
            corners,
            strict=True,
        )
        width, height = (None, None) if size is None else as_array(size).tolist()
        objects = [{"label": label, "box": box} for label, box in named]
        fields = {"image": name, "width": width, "height": height, "objects": objects}
        return msgspec.convert(fields, Record, strict=False)
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        raise InputError(
            f"predict: {error}; give boxes [N, 4], N labels or none, and size=(width, height)"
        ) from None


def given_boxes(record: Record, photo: Image.Image | None, source: object) -> Scenes:
    """One image's boxes, inside its photo. Relations in the record are passed over."""
    given = to_scenes([msgspec.structs.replace(record, relations=[])], source, named=False)
    if photo:
        check_sizes(source, given, np.array([photo.size]))
        given = replace(given, sizes=np.array([photo.size]))
    if not given.sizes.all():
        raise InputError(f"{source}: without a photo, give size=(width, height)")
    check_box_convention(given, source)
    gaps = np.hstack([given.boxes[:, :2] - given.sizes, -given.boxes[:, 2:]])
    problem = "the box lies wholly outside its photo; give it in the photo's pixels, or remove it"
    refuse(given, source, "object", (gaps > SLACK).any(axis=1), problem)
    return replace(given, boxes=clip(given.boxes, given.sizes))
