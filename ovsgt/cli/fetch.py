"""`ovsgt fetch`."""

from typing import Annotated

import typer

from ovsgt.core.errors import exit_on_error


def fetch(
    models: Annotated[
        list[str] | None, typer.Argument(help="[default: the shipped model's and the pipeline's]")
    ] = None,
) -> None:
    """Download pretrained models, to work offline afterwards."""
    from ovsgt.runtime import hub

    with exit_on_error():
        for name in models or _defaults():
            print(hub.locate(name))


def _defaults() -> list[str]:
    from ovsgt.prediction.model import load
    from ovsgt.project import params, release

    shipped = [part.model for part in load(device="cpu").card.pretrained]
    values = params.read_yaml(release.SOURCE / params.PARAMS)
    pipeline = [values[section]["model"] for section in ("detector", "box_head", "text")]
    return list(dict.fromkeys(shipped + pipeline))
