"""`ovsgt compare`, `explain` and `experiments`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ovsgt.cli.options import WORDS
from ovsgt.core.errors import InputError, exit_on_error, printable

if TYPE_CHECKING:
    from ovsgt.evaluation.bootstrap import Comparison, Difference

MOST_MOVED = 5
Run = Annotated[str, typer.Argument(help="An experiment, a commit, workspace, or a JSONL file.")]


def compare(
    first: Run,
    second: Run,
    truth: Annotated[Path | None, typer.Option(help="For two files: the true graphs.")] = None,
    predicates: Annotated[
        str | None, typer.Option(help=f"For two files: what mR averages over. {WORDS}")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
) -> None:
    """Give each difference between two runs, with a paired bootstrap interval over the images."""
    from ovsgt.data.word_lists import read_words
    from ovsgt.project import comparing

    with exit_on_error():
        if truth:
            vocabulary = None if predicates is None else read_words(predicates)
            found = comparing.of_files(truth, Path(first), Path(second), vocabulary)
        elif predicates or Path(first).is_file() or Path(second).is_file():
            raise InputError("two files of predictions need the true graphs; give --truth")
        else:
            found = comparing.of_runs(first, second)
    if as_json:
        print(json.dumps({title: _record(part) for title, part in found.items()}, indent=2))
        return
    print(printable(f"{second} less {first}, in percent."), comparing.LEGEND)
    for title, part in found.items():
        print(f"\n{title}, {part.images:,} images")
        for name in "R@20", "R@50", "R@100", "mR@20", "mR@50", "mR@100", "top3-R@50", "top3-mR@50":
            print(_line(name, part.metrics[name]))
        for name, term in list(part.predicates.items())[:MOST_MOVED]:
            if term.change:
                print(_line(f'"{name}"', term), f"R@50 in {part.uses[name]:,} images")


def _line(name: str, d: Difference) -> str:
    mark = " " if d.low <= 0 <= d.high else "*"
    return f"  {printable(name):<18}{d.first:6.1f} →{d.second:6.1f}  {d!s:>22} {mark}"


def _record(part: Comparison) -> dict[str, object]:
    tables = {"metrics": part.metrics, "predicates": part.predicates}
    return {"images": part.images} | {
        title: {name: d._asdict() | {"difference": d.change} for name, d in table.items()}
        for title, table in tables.items()
    }


def explain(
    image: Annotated[str, typer.Argument(help="An image of the project's data, by its name.")],
    out: Annotated[
        Path | None, typer.Option(help="The JPEG to write. [default: .scratch/explain/IMAGE.jpg]")
    ] = None,
) -> None:
    """Give each true relation's rank under the workspace's model, and the cause of each miss."""
    from ovsgt.project.explain import Explanation

    with exit_on_error():
        if out and out.exists():
            raise InputError(f"{out}: exists; name a new file")
        explanation = Explanation(image)
        for line in explanation.lines():
            print(printable(line))
        if explanation.photo or out:
            explanation.draw(path := out or Path(".scratch/explain", f"{Path(image).stem}.jpg"))
            print(printable(f"See {path}"))


def experiments(
    split: Annotated[Literal["validation", "test"], typer.Option()] = "validation",
    last: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
) -> None:
    """List the latest experiments with their main figures, and the params that set each apart."""
    from rich.console import Console

    from ovsgt.project.overview import overview

    with exit_on_error():
        Console().print(overview(split, last))
