"""`ovsgt predict`."""

import json
import sys
from contextlib import nullcontext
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
    objects: Annotated[str | None, typer.Option(help=f"The names to look for. {WORDS}")] = None,
    predicates: Annotated[str | None, typer.Option(help=f"Your own predicates. {WORDS}")] = None,
    boxes: Annotated[
        Path | None, typer.Option(help="Your own boxes, with any names or none, as JSONL.")
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(
            min=1, help="The N best relations, however unsure. [default: the confident ones]"
        ),
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(min=0, help="Every pair whose best predicate scores this much.")
    ] = None,
    balance: Annotated[
        float | None,
        typer.Option(min=0, help="Favour rare predicates. [default: 0, or with --top the model's]"),
    ] = None,
    detector: Annotated[
        str | None, typer.Option(help="Another detector to find the boxes, by name or folder.")
    ] = None,
    coco: Annotated[
        bool, typer.Option("--coco", help="Also write COCO with relations into --out.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSONL records.")] = False,
) -> None:
    """Find the relations in photos."""
    from ovsgt.core.params import parse
    from ovsgt.data.word_lists import read_words
    from ovsgt.prediction.folders import find_photos
    from ovsgt.prediction.model import Request, load
    from ovsgt.prediction.output import open_output
    from ovsgt.prediction.run import Boxes, Run
    from ovsgt.runtime.progress import progress

    failures = 0
    with exit_on_error():
        if coco and not out:
            raise InputError("--coco writes into --out; give that too")
        if boxes and detector:
            raise InputError("--boxes and --detector both give the boxes; keep one")
        found = find_photos(photos, lambda note: print(printable(note), file=sys.stderr))
        lists = {"objects": objects, "predicates": predicates}
        vocabularies = {key: read_words(text) for key, text in lists.items() if text is not None}
        options = {"top": top, "min_score": min_score, "balance": balance}
        request = parse(Request, vocabularies | options, "predict")
        given = Boxes(boxes, found) if boxes else None
        run = Run(load(model, detector=detector), request, given)
        with (
            open_output(out, found, coco) if out else nullcontext() as output,
            progress(run(found, output), "Predicting", total=len(found), unit="photo") as bar,
        ):
            for result in bar:
                bar.clear()
                if isinstance(result, InputError):
                    failures += 1
                    print(f"error: {printable(str(result))}", file=sys.stderr)
                else:
                    print(json.dumps(result.to_dict()) if as_json else result, flush=True)
    if out:
        print(f"Open {printable(str(out / 'index.html'))}", file=sys.stderr)
    if failures:
        raise SystemExit(f"{failures} of {len(found)} photos could not be done")
