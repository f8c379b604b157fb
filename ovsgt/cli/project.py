"""`ovsgt init`, `tables` and `finetune`."""

from pathlib import Path
from typing import Annotated

import typer

from ovsgt.core.errors import exit_on_error, printable


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Lay out a DVC project for training, or bring one up to this release."""
    from ovsgt.project import init as project

    with exit_on_error():
        conflicts = project.init(folder)
    for conflict in conflicts:
        print(printable(conflict))
    print(f"In {folder}, run `dvc repro`. For your own data, first set data.root in params.yaml.")
    print("For experiments with `dvc exp run`, first commit the project with git.")


def tables(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[TABLE]...", help="[default: 1 2 3 4]")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set-param", "-S", metavar="NAME=VALUE", help="A param for all rows."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Run every row with at least this many.")] = 1,
    devices: Annotated[
        str | None,
        typer.Option(help="Run a row on each, as in cuda:0,cuda:1. [default: a row on all GPUs]"),
    ] = None,
    skipped: Annotated[
        list[str] | None, typer.Option("--skip", metavar="ROW", help="Leave a row out, for now.")
    ] = None,
    dry: Annotated[bool, typer.Option("--dry", help="Only list the experiments.")] = False,
) -> None:
    """Run the rows of tables.yaml as DVC experiments, and write the paper's tables."""
    from ovsgt.project import history
    from ovsgt.project.tables import experiments, layout, rows

    with exit_on_error():
        plan = rows.Plan(names or [], overrides or [], seeds, skipped or [])
        finished = history.finished()
        for run in plan.runs:
            print(f"{'finished' if run.name in finished else 'to run':<9}{run.name}", flush=True)
        if not dry:
            todo = [run for run in plan.runs if run.name not in finished]
            experiments.run_all(plan, todo, devices.split(",") if devices else [""])
            for path in layout.write(plan, experiments.results(plan.runs)):
                print(f"Wrote {path}, and .csv and .tex beside it")


def finetune() -> None:
    """Fine-tune the detector on the project's data, as a DVC stage that writes data/detector."""
    from ovsgt.project import run

    with exit_on_error():
        raise SystemExit(run.finetune())
