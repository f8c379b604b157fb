"""`ovsgt score`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ovsgt.cli.options import WORDS
from ovsgt.core.errors import exit_on_error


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
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Score 0 for images that the predictions lack.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Score anyone's predictions by the standard protocol and the paper's."""
    from ovsgt.data.word_lists import read_words
    from ovsgt.evaluation.metrics import KS
    from ovsgt.evaluation.score import score as score_files

    with exit_on_error():
        vocabulary = None if predicates is None else read_words(predicates)
        held_out = [] if holdout is None else read_words(holdout)
        figures, counts = score_files(
            truth, predictions, train, vocabulary, held_out, allow_missing=allow_missing
        )
    if as_json:
        rounded = {name: round(value, 4) for name, value in figures.items()}
        print(json.dumps(rounded | counts, indent=2))
        return
    print(f"{'percent':<14}" + "".join(f"{f'@{k}':>8}" for k in KS))
    for name in dict.fromkeys(name.partition("@")[0] for name in figures):
        print(f"{name:<14}" + "".join(f"{figures[f'{name}@{k}']:8.2f}" for k in KS))
    print(", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in counts.items()))
