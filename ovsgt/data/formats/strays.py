"""Relations that lie under the wrong key, where a reader would lose them."""

import re
from typing import Any

from ovsgt.core.errors import InputError

_SYNONYM = re.compile(r"rel(ation(ship)?)?s?|triple(t?s)?|edges", re.IGNORECASE)


def check_no_strays(fields: dict[str, Any], where: object) -> None:
    """Refuse the JSON of an image that gave no relations, if it holds some at any depth."""
    objects = len(fields["objects"])
    pending = list(fields.items())
    while pending:
        key, value = pending.pop()
        if not value or not isinstance(value, list | dict):
            continue
        items = _values(value)
        # Beside an explicit empty list, lists such as "rejected_relations" are meant as they are.
        resembles = "relations" not in fields and (
            any(map(_SYNONYM.fullmatch, key.split("_")))
            or (key != "objects" and all(_is_relation(item, objects) for item in items))
        )
        if resembles or _SYNONYM.fullmatch(key):
            raise InputError(
                f'{where}: "{key}" seems to hold relations, which are not read there; '
                'list them under "relations"'
            )
        pending += value.items() if isinstance(value, dict) else [(key, item) for item in value]


def _values(container: list[Any] | dict[str, Any]) -> list[Any]:
    return list(container.values()) if isinstance(container, dict) else container


def _is_relation(item: Any, objects: int) -> bool:
    """Whether an item names a predicate, or is a word with the indices of two objects."""
    if not isinstance(item, list | dict):
        return False
    if isinstance(item, dict) and "predicate" in map(str.lower, item):
        return True
    values = _values(item)
    indices = sum(type(value) is int and 0 <= value < objects for value in values)
    return indices >= 2 and any(isinstance(value, str) for value in values)
