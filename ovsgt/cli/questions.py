"""`ovsgt ask` and `ovsgt search`."""

import json
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from ovsgt.cli.options import MODEL
from ovsgt.core.errors import InputError, exit_on_error, printable

Query = Annotated[str, typer.Argument(metavar='"SUBJECT, PREDICATE, OBJECT"')]
Json = Annotated[bool, typer.Option("--json", help="Print JSONL.")]


def ask(
    photo: Path,
    question: Query,
    model: Annotated[Path | None, typer.Option(help=MODEL)] = None,
    as_json: Json = False,
) -> None:
    """Give the chance that a photo shows a relation, and each subject's own."""
    with exit_on_error():
        if len(parts := [part.strip() for part in question.split(",")]) != 3:
            raise InputError(f'question {question!r}: write it as "worker, wearing, helmet"')
        from ovsgt.prediction.model import load

        answer = load(model).answer(photo, *parts)
    if as_json:
        print(msgspec.json.encode(answer).decode())
        return
    print(printable(f"{answer.chance:.2f}  {' → '.join(parts)}"))
    for subject in answer.subjects:
        corners = ", ".join(f"{corner:.0f}" for corner in subject.object.box)
        print(printable(f"  {subject.score:.2f}  the {subject.object.label} at {corners}"))


def search(
    run: Annotated[Path, typer.Argument(metavar="OUT")],
    query: Query,
    top: Annotated[int, typer.Option(min=1, help="How many photos to list.")] = 20,
    out: Annotated[
        Path | None, typer.Option(help="Write the hits' graphs.jsonl and index.html here.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Rank the photos of a finished `predict --out` by meaning. Any part may be blank."""
    from ovsgt.prediction import searching

    with exit_on_error():
        hits = searching.search(run, query, top=top)
        if out:
            searching.write_hits(hits, run, out)
    for score, graph in hits:
        record = {"match": round(score, 4)} | graph.to_dict()
        print(json.dumps(record) if as_json else printable(f"{score:.4f}  {graph.image}"))
    if not (hits or as_json):
        print("no photo found")
