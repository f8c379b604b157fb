"""`ovsgt fetch`."""

from typing import Annotated

import typer

from ovsgt.core.errors import exit_on_error


def fetch(
    models: Annotated[
        list[str] | None, typer.Argument(help="[default: the shipped model's]")
    ] = None,
) -> None:
    """Download pretrained models, to work offline afterwards."""
    from ovsgt.runtime import hub

    with exit_on_error():
        for name in models or _shipped():
            print(hub.locate(name))


def _shipped() -> list[str]:
    from ovsgt.prediction.model import load

    return list(dict.fromkeys(part.model for part in load(device="cpu").card.pretrained))
