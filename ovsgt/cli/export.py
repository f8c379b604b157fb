"""`ovsgt export`."""

from pathlib import Path
from typing import Annotated

import typer

from ovsgt.cli.options import MODEL, WORDS
from ovsgt.core.errors import exit_on_error, printable


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    model: Annotated[Path | None, typer.Option(help=MODEL)] = None,
    objects: Annotated[str | None, typer.Option(help=f"The names to look for. {WORDS}")] = None,
    predicates: Annotated[str | None, typer.Option(help=f"The predicates. {WORDS}")] = None,
) -> None:
    """Write a model and a vocabulary as ONNX, which runs without PyTorch."""
    with exit_on_error():
        from ovsgt.data.word_lists import read_words
        from ovsgt.export.write import export as write
        from ovsgt.prediction.model import load
        from ovsgt.prediction.request import Request

        lists = {"objects": objects, "predicates": predicates}
        request = Request.of(
            **{k: read_words(text) for k, text in lists.items() if text is not None}
        )
        write(load(model, device="cpu", precision="fp32"), request, folder)
    print(printable(f"Try python {folder / 'predict.py'} PHOTO"))
