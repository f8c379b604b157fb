"""Users' own boxes, checked as a data set's are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from ovsgt.core.boxes import clip
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import Scenes
from ovsgt.data.formats.part import check_sizes
from ovsgt.data.formats.placement import SLACK
from ovsgt.data.formats.records import Object, Record, check_box_convention, refuse, to_scenes
from ovsgt.data.photos import as_array


@dataclass(frozen=True, kw_only=True)
class Given(Scenes):
    """One image's boxes."""

    objects: list[Object]  # As they came, with any scores and tracks.

    def carry_over(self, named: Sequence[Object]) -> None:
        for ours, theirs in zip(named, self.objects, strict=True):
            ours.score = ours.score if theirs.score is None else theirs.score
            ours.track = theirs.track


def as_record(name: str, boxes: Any, labels: Any, size: tuple[int, int] | None) -> Record:
    """The record of the arguments of `Model.predict`."""
    columns = {"label": labels}
    if hasattr(boxes, "xyxy") and hasattr(boxes, "tracker_id"):  # supervision's Detections
        columns = {
            "label": boxes.data.get("class_name") if labels is None else labels,
            "score": boxes.confidence,
            "track": boxes.tracker_id,
        }
        boxes = boxes.xyxy
    try:
        objects = [{"box": box} for box in as_array(boxes).astype(float).tolist()]
        for key, column in columns.items():
            if column is not None:
                for item, value in zip(objects, np.asarray(column, object), strict=True):
                    item[key] = value.item() if isinstance(value, np.generic) else value
        width, height = (None, None) if size is None else as_array(size).tolist()
        fields = {"image": name, "width": width, "height": height, "objects": objects}
        return msgspec.convert(fields, Record, strict=False)
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        raise InputError(
            f"predict: {error}; give boxes [N, 4] or supervision's Detections, N labels or none, "
            "and size=(width, height)"
        ) from None


def given_boxes(record: Record, photo: Image.Image | None, source: object) -> Given:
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
    inside = replace(given, boxes=clip(given.boxes, given.sizes))
    return Given(**vars(inside), objects=record.objects)
