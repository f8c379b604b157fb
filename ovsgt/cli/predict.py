"""`ovsgt predict`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from ovsgt.cli.options import WORDS
from ovsgt.core.errors import InputError, exit_on_error, printable


def predict(
    photos: Annotated[list[Path], typer.Argument(metavar="PHOTO_OR_FOLDER...")],
    out: Annotated[
        Path | None, typer.Option(help="Write graphs.jsonl, pictures and index.html here.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="A trained folder. [default: the shipped model]")
    ] = None,
    predicates: Annotated[str | None, typer.Option(help=f"Your own predicates. {WORDS}")] = None,
    boxes: Annotated[
        Path | None, typer.Option(help="Your own boxes, with any names or none, as JSONL.")
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(
            min=1, help="The N best relations, however unsure. [default: a few confident ones]"
        ),
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(min=0, help="Keep relations that score this much.")
    ] = None,
    balance: Annotated[
        float, typer.Option(min=0, help="Favour rare predicates, as evaluate.balance does.")
    ] = 0,
    coco: Annotated[
        bool, typer.Option("--coco", help="Also write COCO with relations into --out.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSONL records.")] = False,
) -> None:
    """Find the relations in photos."""
    from tqdm import tqdm

    from ovsgt.core.params import parse
    from ovsgt.core.words import read_words
    from ovsgt.prediction.folders import Boxes, Run, find_photos
    from ovsgt.prediction.model import Request, load
    from ovsgt.prediction.output import Output

    failures = 0
    with exit_on_error():
        if coco and not out:
            raise InputError("--coco writes into --out; give that too")
        found = find_photos(photos)
        vocabulary = None if predicates is None else read_words(predicates)
        options = {"predicates": vocabulary, "top": top, "min_score": min_score, "balance": balance}
        request, given = parse(Request, options, "predict"), Boxes(boxes) if boxes else None
        loaded, output = load(model), Output(out) if out else None
        results = Run(loaded, request, given, output)(found)
        try:
            for result in tqdm(results, total=len(found), unit="photo", leave=False, disable=None):
                if isinstance(result, InputError):
                    failures += 1
                    tqdm.write(f"error: {printable(str(result))}", sys.stderr)
                else:
                    tqdm.write(json.dumps(result.to_dict()) if as_json else str(result))
        finally:
            if output:
                output.finish(coco)
    if out:
        print(f"Open {out / 'index.html'}", file=sys.stderr)
    if failures:
        raise SystemExit(f"{failures} of {len(found)} photos could not be done")
