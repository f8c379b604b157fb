"""Two experiments, or two files of predictions, side by side."""

from collections.abc import Sequence
from pathlib import Path

from ovsgt.core.errors import InputError
from ovsgt.evaluation import outcomes
from ovsgt.evaluation.bootstrap import LEVEL, Comparison, compare
from ovsgt.evaluation.labels import TASKS
from ovsgt.evaluation.outcomes import Outcomes
from ovsgt.evaluation.score import match_file, read_truth
from ovsgt.project import history

LEGEND = (
    f"In brackets is the {LEVEL}% interval over the images, and * marks one\nthat leaves out 0. "
    "It does not cover the luck of a training's seed."
)


def of_files(
    truth_file: Path, first: Path, second: Path, predicates: Sequence[str] | None
) -> dict[str, Comparison]:
    truth, _ = read_truth(truth_file, None, predicates)
    sides = ([Outcomes.of(truth, match_file(truth, truth_file, f)[0])] for f in (first, second))
    return {"Predictions": compare(*sides)}


def of_runs(first: str, second: str) -> dict[str, Comparison]:
    """Each task on each split that both have."""
    ours, theirs = (outcomes.decode(history.read(run, outcomes.FILE)) for run in (first, second))
    found = {}
    for key in (key for key in ours if key in theirs):
        split, task, kind = key.split(".")
        if kind == "model" and ours[key].has_truth_of(theirs[key]):
            found[f"{TASKS[task]}, {split}"] = compare([ours[key]], [theirs[key]])
    if not found:
        raise InputError(
            f"{first} and {second} were scored on other images or relations, so nothing can be "
            "paired; compare runs with the same data params"
        )
    return found
