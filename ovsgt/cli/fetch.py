"""`ovsgt fetch`."""

from typing import Annotated

import typer

from ovsgt.core.errors import exit_on_error


def fetch(
    models: Annotated[
        list[str] | None, typer.Argument(help="[default: the shipped model's]")
    ] = None,
) -> None:
    """Download the detector and the text encoder, to work offline afterwards."""
    from huggingface_hub import snapshot_download

    from ovsgt.prediction.model import load

    with exit_on_error():
        card = load(device="cpu").card
        for name in models or (card.detector["model"], card.text["model"]):
            print(
                snapshot_download(
                    name, allow_patterns=["*.json", "*.model", "*.txt", "model.safetensors"]
                )
            )
