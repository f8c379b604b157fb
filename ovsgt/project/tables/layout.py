"""Finished experiments → tables in Markdown, CSV and LaTeX."""

import csv
import io
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

from ovsgt.evaluation.labels import TASKS, as_cell
from ovsgt.project.tables.printed import COLUMNS, PRINTED
from ovsgt.project.tables.rows import PATHS, Plan
from ovsgt.runtime import files

FOLDER = Path("metrics/tables")
PROTOCOLS = {"standard protocol": "", "the paper's top-3 protocol": "top3-"}
SHORT = {"2": ("R@50", "R@100")}  # The paper's Table 2 has only these columns.

Results = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Line:
    """One row in one block of a table."""

    task: str
    protocol: str
    label: str
    figures: dict[str, list[float]]  # By column, one for each seed.
    experiments: Sequence[str] = ()

    def cells(self, columns: Sequence[str]) -> list[str]:
        def cell(values: list[float]) -> str:
            spread = f" ± {statistics.stdev(values):.1f}" if len(set(values)) > 1 else ""
            return f"{statistics.mean(values):.1f}{spread}"

        return [cell(self.figures[c]) if c in self.figures else "" for c in columns]


def _lines(plan: Plan, table: str, results: Results) -> Iterator[Line]:
    for task, title in TASKS.items():
        for protocol, prefix in PROTOCOLS.items():
            for name in plan.tables[table]:
                row, runs = plan.file.rows[name], [run.name for run in plan.runs_of(name)]
                if task not in results[runs[0]]["test"]:
                    continue
                novel = bool(results[runs[0]]["held_out"]) and not row.baseline_of
                kind = "frequency" if row.baseline_of else "model"
                seeds = [results[run]["test"][task][kind] for run in runs]
                keys = {column: prefix + "novel-" * novel + column for column in COLUMNS}
                figures = {c: [s[key] for s in seeds] for c, key in keys.items() if key in seeds[0]}
                label = row.label + ", on the held-out predicates" * novel
                yield Line(title, protocol, label, figures, runs)
    for data, rows in PRINTED.get(table, {}).items():
        for name in (name for name in plan.tables[table] if name in rows):
            figures = {c: [x] for c, x in zip(COLUMNS, rows[name], strict=False) if x is not None}
            protocol = f"as printed in the paper, on {data}"
            yield Line("SGDet", protocol, plan.file.rows[name].label, figures)


def _caption(plan: Plan, table: str, results: Results) -> str:
    runs = [run for name in plan.tables[table] for run in plan.runs_of(name)]
    full = [results[run.name] for run in runs]

    def each(values: Iterator[object]) -> str:
        """Rows seldom differ in these. Of a folder, only its name is given."""
        names = (Path(v).name if Path(v).is_absolute() else v for v in map(str, values))
        return " or ".join(dict.fromkeys(names))

    images = each(f"{f['test']['predcls']['images']:,}" for f in full)
    changed = [o for o in plan.overrides if not o.startswith(("data.", "train.epochs=", *PATHS))]
    sentences = [
        f"{plan.titles[table]}. Recall in percent on the {images} test images of "
        f"{each(run.params['data.root'] for run in runs)}",
        f"Detector {each(f['detector']['model'] for f in full)}, "
        f"text encoder {each(f['text']['model'] for f in full)}, "
        f"{each(run.params['train.epochs'] for run in runs)} epochs "
        f"in {each(f['precision'] for f in full)}",
        f"Rows start from {', '.join([plan.file.preset, *plan.file.set])}, except our defaults",
    ]
    if changed:
        sentences.append(f"Unless a row sets its own: {', '.join(changed)}")
    if several := [n for name in plan.tables[table] if (n := len(plan.runs_of(name))) > 1]:
        sentences.append(f"± is the standard deviation over {each(iter(several))} seeds")
    return ". ".join(sentences) + "."


def _blocks(lines: list[Line]) -> Iterator[tuple[str, Iterator[Line]]]:
    return groupby(lines, lambda line: f"{line.task}, {line.protocol}")


def _markdown(title: str, caption: str, lines: list[Line], columns: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_|<>\[\]]", r"\\\g<0>", " ".join(text.split()))

    parts = [f"# {title}", escape(caption)]
    for heading, block in _blocks(lines):
        cells = [[escape(line.label), *line.cells(columns)] for line in block]
        align = ["left"] + ["right"] * len(columns)
        grid = tabulate(cells, ["", *columns], "pipe", disable_numparse=True, colalign=align)
        parts += [f"## {heading}", grid]
    return "\n\n".join(parts) + "\n"


def _latex(caption: str, lines: list[Line], columns: Sequence[str]) -> str:
    rules = LATEX_ESCAPE_RULES | {"±": r"$\pm$", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}

    def escape(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(rules))

    def row(cells: Sequence[str]) -> str:
        return " & ".join(map(escape, cells)) + r" \\"

    parts = [r"% Needs \usepackage{booktabs}.", r"\begin{table*}", r"\centering\footnotesize"]
    parts += [rf"\caption{{{escape(caption)}}}", rf"\begin{{tabular}}{{l{'r' * len(columns)}}}"]
    parts += [r"\toprule", row(["", *columns])]
    for heading, block in _blocks(lines):
        parts += [r"\midrule", rf"\multicolumn{{{len(columns) + 1}}}{{l}}{{\emph{{{heading}}}}} \\"]
        parts += ["{}" + row([line.label, *line.cells(columns)]) for line in block]
    return "\n".join([*parts, r"\bottomrule", r"\end{tabular}", r"\end{table*}"]) + "\n"


def _csv(lines: list[Line], columns: Sequence[str]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    spreads = [f"{column} sd" for column in columns]
    writer.writerow(["task", "protocol", "row", *columns, *spreads, "experiments"])
    for line in lines:
        values = [line.figures.get(column, []) for column in columns]
        means = [f"{statistics.mean(v):.2f}" if v else "" for v in values]
        spreads = [f"{statistics.stdev(v):.2f}" if len(v) > 1 else "" for v in values]
        names = [line.task, line.protocol, as_cell(line.label)]
        writer.writerow([*names, *means, *spreads, " ".join(line.experiments)])
    return text.getvalue()


def write(plan: Plan, results: Results) -> Iterator[Path]:
    """Write each table under a folder named after the data, and yield its Markdown file."""
    for table in plan.tables:
        lines, caption = list(_lines(plan, table, results)), _caption(plan, table, results)
        path, columns = FOLDER / plan.data / f"table-{table}.md", SHORT.get(table, COLUMNS)
        files.write_text(path, _markdown(f"Table {table}", caption, lines, columns))
        files.write_text(path.with_suffix(".csv"), _csv(lines, columns))
        files.write_text(path.with_suffix(".tex"), _latex(caption, lines, columns))
        yield path
