"""Typed, validated params. Each class lives beside the code that it configures."""

from collections.abc import Iterator
from typing import Annotated, Any, cast, dataclass_transform

import pydantic

from ovsgt.core.errors import InputError

Count = Annotated[int, pydantic.Field(ge=1, strict=True)]
Natural = Annotated[int, pydantic.Field(ge=0, strict=True)]
Positive = Annotated[float, pydantic.Field(gt=0)]
Weight = Annotated[float, pydantic.Field(ge=0)]
Share = Annotated[float, pydantic.Field(ge=0, le=1)]


@dataclass_transform(kw_only_default=True, frozen_default=True)
def params[T](cls: type[T]) -> type[T]:
    """Make `cls` a frozen, keyword-only dataclass that checks its fields."""
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
    checked = pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=config)
    return cast(type[T], checked)


def parse[T](cls: type[T], values: Any, section: str) -> T:
    """Build `cls` from one section of a params file, naming the param that is wrong."""
    try:
        return pydantic.TypeAdapter(cls).validate_python(values)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        if not fault["loc"]:
            raise InputError(f"params {section}: {cause}") from None
        name = ".".join([section, *_keys(fault, values)])
        if fault["type"] == "missing":
            raise InputError(f"param {name} is missing: add it") from None
        if fault["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
            raise InputError(f"param {name} is unknown: remove it or correct its name") from None
        raise InputError(f"param {name} is {fault['input']!r}: {cause}") from None


def _keys(fault: Any, values: Any) -> Iterator[str]:
    """The keys that lead to a fault. Pydantic puts the names of a union's members among them."""
    for depth, key in enumerate(fault["loc"], 1):
        if isinstance(values, dict) and key in values:
            values = values[key]
            yield str(key)
        elif fault["type"] == "missing" and depth == len(fault["loc"]):
            yield str(key)
        elif isinstance(values, list) and isinstance(key, int) and isinstance(values[key], dict):
            values = values[key]
            yield str(key)
