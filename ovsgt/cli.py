"""The `ovsgt` command. Each subcommand imports its own needs, so that `--help` is instant."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ovsgt.core.errors import InputError, exit_on_error, printable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

WORDS = "A comma list, or a file with a phrase a line."


@app.callback()
def main() -> None:
    """Scene graphs from photos, over any predicates that you name."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


@app.command()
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


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Lay out a DVC project for training, or bring one up to this release."""
    from ovsgt.project import init as project

    with exit_on_error():
        project.init(folder)
    print(f"In {folder}, run `dvc repro`. For your own data, first set data.root in params.yaml.")
    print("For experiments with `dvc exp run`, first commit the project with git.")


@app.command()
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


@app.command()
def download(
    data_set: Literal["vrd", "gqa", "vg150"],
    to: Annotated[Path | None, typer.Option(help="[default: a folder of that name, here]")] = None,
    photos: Annotated[bool, typer.Option(help="Without photos, only PredCls can run.")] = True,
) -> None:
    """Fetch a public data set into a folder that data.root accepts."""
    from ovsgt.data.download import DATA_SETS, size, store_of
    from ovsgt.data.download import download as fetch_all

    folder = (to or Path(data_set)).resolve()
    sources = [source for source in DATA_SETS[data_set] if photos or not source.photos]
    print(f"{data_set} is {size(sources)}, and takes as much again once unpacked.", flush=True)
    with exit_on_error():
        fetch_all(sources, folder)
    print(f"Done. You may delete {store_of(folder)}. In params.yaml or with -S, set")
    print(f"  data.root={folder}")
    if not any(source.photos for source in sources):
        print("  data.missing_photos=allow")


@app.command()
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
    dry: Annotated[bool, typer.Option("--dry", help="Only list the experiments.")] = False,
) -> None:
    """Run the rows of tables.yaml as DVC experiments, and write the paper's tables."""
    from ovsgt.project.tables import experiments, layout, rows

    with exit_on_error():
        plan = rows.Plan(names or [], overrides or [], seeds)
        finished = experiments.finished()
        for run in plan.runs:
            print(f"{'finished' if run.name in finished else 'to run':<9}{run.name}", flush=True)
        if not dry:
            todo = [run for run in plan.runs if run.name not in finished]
            experiments.run_all(plan, todo, devices.split(",") if devices else [""])
            for path in layout.write(plan, experiments.results(plan.runs)):
                print(f"Wrote {path}, and .csv and .tex beside it")


@app.command()
def finetune() -> None:
    """Fine-tune the detector on the project's data, as a DVC stage that writes data/detector."""
    from ovsgt.project import init as project

    with exit_on_error():
        raise SystemExit(project.finetune())


@app.command()
def score(
    truth: Annotated[Path, typer.Option(help="True graphs, as JSONL.")],
    predictions: Annotated[Path, typer.Option(help="Predicted graphs with scores, as JSONL.")],
    train: Annotated[Path | None, typer.Option(help="Training graphs, for zR.")] = None,
    predicates: Annotated[
        str | None, typer.Option(help=f"The vocabulary that mR averages over. {WORDS}")
    ] = None,
    holdout: Annotated[
        str | None, typer.Option(help=f"Held-out predicates, for novel-R. {WORDS}")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Score anyone's predictions by the standard protocol and the paper's."""
    from ovsgt.core.words import read_words
    from ovsgt.evaluation.metrics import KS
    from ovsgt.evaluation.score import score as score_files

    with exit_on_error():
        vocabulary = None if predicates is None else read_words(predicates)
        held_out = read_words(holdout) if holdout else []
        figures = score_files(truth, predictions, train, vocabulary, held_out)
    if as_json:
        print(json.dumps({name: round(value, 4) for name, value in figures.items()}, indent=2))
        return
    print(f"{'percent':<14}" + "".join(f"{f'@{k}':>8}" for k in KS))
    for name in dict.fromkeys(name.partition("@")[0] for name in figures):
        print(f"{name:<14}" + "".join(f"{figures[f'{name}@{k}']:8.2f}" for k in KS))
