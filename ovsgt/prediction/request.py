"""What a caller asks of a model."""

from typing import Any

from ovsgt.core.params import Count, Weight, params, parse
from ovsgt.data import word_lists


@params
class Request:
    """What to say of a photo. The fields are those of `Model.predict`."""

    objects: tuple[str, ...] | None = None
    predicates: tuple[str, ...] | None = None
    top: Count | None = None
    min_score: Weight | None = None
    balance: Weight | None = None

    @staticmethod
    def of(**arguments: Any) -> Request:
        """Check a caller's arguments. A list of words may be a comma list."""
        for key in "objects", "predicates":
            if isinstance(arguments.get(key), str):
                arguments[key] = word_lists.split(arguments[key], key)
        return parse(Request, arguments, "predict")
