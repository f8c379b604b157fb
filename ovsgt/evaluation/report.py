"""Results as files for DVC and as tables for people."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from ovsgt.evaluation import outcomes
from ovsgt.evaluation.causes import CAUSES
from ovsgt.evaluation.labels import TASKS, as_cell
from ovsgt.evaluation.metrics import KS, recall_by_predicate
from ovsgt.evaluation.run import Evaluator, Result
from ovsgt.model.card import Card
from ovsgt.runtime import files

HEADLINE = [f"{name}@{k}" for name in ("R", "mR") for k in KS] + [
    f"{name}@50"
    for name in ("zR", "top3-R", "top3-mR", "novel-R", "novel-mR", "seen-R", "top3-novel-R")
]
CONFUSED = 20  # Predicates in the table of confusions.
Results = dict[str, dict[str, Result]]  # By split, then by task.


def _rounded(figures: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 4) for name, value in figures.items()}


def headline(tasks: dict[str, Result]) -> dict[str, dict[str, float]]:
    """Each task's main figures, and the counts that they are averages over."""
    return {
        task: _rounded({name: result.model[name] for name in HEADLINE if name in result.model})
        | _counts(result)
        for task, result in tasks.items()
    }


def for_model(tasks: dict[str, Result]) -> dict[str, dict[str, float]]:
    """What a model's folder may keep: with held-out predicates, only the trained ones' recall."""
    return {
        task: {name: figures[name] for name in ("seen-R@50", "images")}
        if "seen-R@50" in figures
        else figures
        for task, figures in headline(tasks).items()
    }


def _counts(result: Result) -> dict[str, int]:
    return {"images": len(result.truth), "predicates": len(result.truth.predicates)}


def write(folder: Path, results: Results, evaluator: Evaluator) -> None:
    for split, name in ("test", "recall.json"), ("validation", "validation.json"):
        files.write_json(folder / name, headline(results[split]))

    card = dataclasses.asdict(evaluator.network.card)
    if card["detector"]:
        del card["detector"]["classes"]
    provenance = {
        k: card[k] for k in ("detector", "box_head", "encoders", "text", "precision", "held_out")
    }
    full = {
        split: {
            task: _counts(result)
            | {
                "relations": len(result.truth.relations),
                "left_out": result.left_out,
                "model": _rounded(result.model),
                "frequency": _rounded(result.baseline),
                "ceilings": _rounded(result.ceilings),
                "causes": _rounded(result.causes),
            }
            | ({"display": _rounded(result.display)} if result.display else {})
            for task, result in tasks.items()
        }
        for split, tasks in results.items()
    }
    files.write_json(folder / "full.json", provenance | full)
    parts = {
        f"{split}.{task}.{kind}": outcomes.Outcomes.of(result.truth, hits)
        for split, tasks in results.items()
        for task, result in tasks.items()
        for kind, hits in (
            ("model", result.matches.hits),
            ("frequency", result.matches.baseline_hits),
        )
    }
    files.write_bytes(folder / outcomes.FILE.name, outcomes.encode(parts))
    for name, table in {
        "predicates.csv": _by_predicate(results, evaluator),
        "confusions.csv": confusions(results["validation"]["predcls"]),
    }.items():
        files.write_text(folder / name, table.round(2).to_csv(index=False, lineterminator="\n"))


def _by_predicate(results: Results, evaluator: Evaluator) -> pd.DataFrame:
    """Each predicate's count and R@50, the most frequent in train first."""
    train = evaluator.train

    def count(relations: np.ndarray) -> np.ndarray:
        return np.bincount(relations[:, 1], minlength=len(train.predicates))

    columns = {
        "predicate": [as_cell(predicate) for predicate in train.predicates],
        "held_out": np.isin(train.predicates, evaluator.network.card.held_out),
        "train_count": count(train.relations),
    }
    for split, tasks in results.items():
        columns[f"{split}_count"] = count(tasks["predcls"].truth.relations)
        if "sgdet" in tasks:
            columns[f"{split}_count_in_photos"] = count(tasks["sgdet"].truth.relations)
        for task, result in tasks.items():
            columns[f"{split}_{task}"] = recall_by_predicate(result.truth, result.matches.hits, 50)
    return pd.DataFrame(columns).sort_values("train_count", ascending=False, kind="stable")


def confusions(result: Result) -> pd.DataFrame:
    """What the pairs of the most frequent predicates were taken for, in percent of each."""
    true, predicates = result.truth.relations[:, 1], result.truth.predicates
    counts = np.bincount(true, minlength=len(predicates))
    shown = np.argsort(-counts, kind="stable")[: min(CONFUSED, np.count_nonzero(counts))]
    indices = np.append(np.full(len(predicates), len(shown)), len(shown) + 1)
    indices[shown] = range(len(shown))
    names = [*(as_cell(predicates[p]) for p in shown), "(another)", "(pair not ranked)"]
    table = np.zeros((len(names), len(names)))
    np.add.at(table, (indices[true], indices[result.matches.guesses]), 100 / counts[true])
    cells = pd.MultiIndex.from_product([names[:-2], names], names=["truth", "predicted"])
    return pd.DataFrame({"percent": table[:-2].ravel()}, cells).reset_index()


def show(results: Results, card: Card) -> None:
    console = Console()
    for split, tasks in results.items():
        table = Table(
            "",
            title=f"{split.capitalize()}, in percent",
            box=box.SIMPLE_HEAD,
            collapse_padding=True,
        )
        for task in tasks:
            table.add_column(TASKS[task], justify="right")
            table.add_column("baseline", justify="right", style="dim")
        pairs = [figures for r in tasks.values() for figures in (r.model, r.baseline)]
        for name in HEADLINE:
            if name in pairs[0]:
                table.add_row(name, *(f"{f[name]:.1f}" if name in f else "" for f in pairs))
        notes = {
            f"ceiling: {name}": [f"{result.ceilings[name]:.1f}" for result in tasks.values()]
            for name in ("boxes", "pruning")
        }
        notes |= {f"missed: {c}": [f"{r.causes[c]:.1f}" for r in tasks.values()] for c in CAUSES}
        notes |= {"images": [f"{len(result.truth):,}" for result in tasks.values()]}
        if any(result.left_out for result in tasks.values()):
            notes["left out: trained on"] = [f"{result.left_out:,}" for result in tasks.values()]
        for name, cells in notes.items():
            table.add_row(name, *(part for cell in cells for part in (cell, "")))
        console.print(table)
        if "sgdet" in tasks:
            photos, shown, precision, recall = tasks["sgdet"].display.values()
            console.print(
                f"On {photos} photos, `ovsgt predict` shows {shown:.1f} relations each. "
                f"{precision:.0f}% are annotated, and they are {recall:.0f}% of the annotated.",
                highlight=False,
            )
    if len(results["test"]) < len(TASKS):
        console.print("SGCls and SGDet need photos in train and in test.")
    detector = card.detector.model if card.detector else "none"
    models = f"Detector {detector}, text encoder {card.text.model}."
    predicates = len(results["test"]["predcls"].truth.predicates)
    console.print(f"mR is a mean over {predicates:,} predicates.", highlight=False)
    console.print("The baseline goes by frequency. top3 is the paper's protocol.")
    console.print(models, markup=False, highlight=False)
