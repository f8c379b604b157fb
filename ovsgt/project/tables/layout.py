"""Finished experiments → tables in Markdown, CSV and LaTeX."""

import csv
import io
import json
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

from ovsgt.evaluation.bootstrap import LEVEL, Difference, compare
from ovsgt.evaluation.labels import TASKS, as_cell
from ovsgt.project.params import PARAMS
from ovsgt.project.tables.printed import COLUMNS, MOTIFS, PRINTED
from ovsgt.project.tables.rows import Plan
from ovsgt.runtime import files

FOLDER = Path("metrics/tables")
SETTINGS = "settings.json"
HELD_OUT = {"novel-": ", on the held-out predicates", "seen-": ", on the trained predicates"}
PROTOCOLS = {"standard protocol": "", "the paper's top-3 protocol": "top3-"}
CEILING = "Ceiling"  # Of the box source, for SGDet. The paper's tables have no such column.
SHORT: dict[str, tuple[str, ...]] = {
    "2": ("R@50", "R@100")
}  # The paper's Table 2 has only these columns.

Results = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Line:
    """One row in one block of a table."""

    task: str
    protocol: str
    label: str
    figures: dict[str, list[float]]  # By column, one for each seed.
    experiments: Sequence[str] = ()
    differences: dict[str, Difference] = field(default_factory=dict)  # In place of `figures`.

    def cells(self, columns: Sequence[str]) -> list[str]:
        def cell(values: list[float]) -> str:
            spread = f" ± {statistics.stdev(values):.1f}" if len(set(values)) > 1 else ""
            return f"{statistics.mean(values):.1f}{spread}"

        return [
            cell(self.figures[c]) if c in self.figures else str(self.differences.get(c, ""))
            for c in columns
        ]


def _lines(plan: Plan, table: str, results: Results) -> Iterator[Line]:
    for task, title in TASKS.items():
        for protocol, prefix in PROTOCOLS.items():
            for name in plan.tables[table]:
                row, runs = plan.file.rows[name], [run.name for run in plan.runs_of(name)]
                if task not in results[runs[0]]["test"]:
                    continue
                kind = "frequency" if row.baseline_of else "model"
                seeds = [results[run]["test"][task][kind] for run in runs]
                parts = [""]
                if results[runs[0]]["held_out"] and not row.baseline_of:
                    parts = ["novel-", "seen-"] if row.seen else ["novel-"]
                for part in parts:
                    keys = {c: key for c in COLUMNS if (key := prefix + part + c) in seeds[0]}
                    if figures := {c: [seed[key] for seed in seeds] for c, key in keys.items()}:
                        if task == "sgdet" and kind == "model" and not prefix + part:
                            tests = (results[run]["test"][task] for run in runs)
                            figures[CEILING] = [test["ceilings"]["boxes"] for test in tests]
                        label = row.label + HELD_OUT.get(part, "")
                        yield Line(title, protocol, label, figures, runs)


def _published(plan: Plan, table: str) -> Iterator[Line]:
    for task, motifs in MOTIFS.items() if table == "1" else ():
        protocol = "standard protocol, as published for VG150, a guide only"
        yield Line(TASKS[task], protocol, "Motifs", {c: [x] for c, x in motifs.items()})
    for data, rows in PRINTED.get(table, {}).items():
        for name in (name for name in plan.tables[table] if name in rows):
            figures = {c: [x] for c, x in zip(COLUMNS, rows[name], strict=False) if x is not None}
            protocol = f"as printed in the paper, on {data}"
            yield Line("SGDet", protocol, plan.file.rows[name].label, figures)


def _differences(plan: Plan, table: str, results: Results) -> Iterator[Line]:
    """Each row less the first, where both count the same relations and hold out no predicate."""
    rows = {name: [run.name for run in plan.runs_of(name)] for name in plan.tables[table]}
    rows = {name: runs for name, runs in rows.items() if not results[runs[0]]["held_out"]}
    for task, title in TASKS.items():
        seeds = {}
        for name, runs in rows.items():
            key = f"test.{task}.{'frequency' if plan.file.rows[name].baseline_of else 'model'}"
            if key in results[runs[0]]["outcomes"]:
                seeds[name] = [results[run]["outcomes"][key] for run in runs]
        first = next(iter(seeds), "")
        found = {
            name: compare(seeds[first], own).metrics
            for name, own in seeds.items()
            if name != first and own[0].has_truth_of(seeds[first][0])
        }
        for protocol, prefix in PROTOCOLS.items():
            for name, metrics in found.items():
                heading = f"{protocol}, less the row {plan.file.rows[first].label}"
                columns = {column: metrics[prefix + column] for column in COLUMNS}
                yield Line(title, heading, plan.file.rows[name].label, {}, rows[name], columns)


def _short(override: str) -> str:
    """An override with only the name of each folder that it gives by an absolute path."""
    return re.sub(r"(?<=[=:'\"])/[^,]*/(?=[^,\]])", "", override)


def _start(plan: Plan, table: str) -> str:
    """Which of a table's rows start from the preset."""
    rows = [plan.file.rows[name] for name in plan.tables[table]]
    plain = [r.label for r in rows if not plan.file.rows.get(r.baseline_of or "", r).preset]
    if len(plain) == len(rows):
        return f"Rows start from {PARAMS}"
    preset = f"Rows start from {', '.join([plan.file.preset, *plan.file.set])}"
    return f"{preset}, except these, from {PARAMS}: {'; '.join(plain)}" if plain else preset


def _caption(plan: Plan, table: str, results: Results, paired: bool) -> str:
    runs = [run for name in plan.tables[table] for run in plan.runs_of(name)]
    full = [results[run.name] for run in runs]

    def each(values: Iterator[object]) -> str:
        """Rows seldom differ in these. Of a folder, only its name is given."""
        names = (Path(v).name if Path(v).is_absolute() else v for v in map(str, values))
        return " or ".join(dict.fromkeys(names))

    counts: dict[str, list[str]] = {}  # The tasks that have each number of images.
    for task, title in TASKS.items():
        if count := each(f"{f['test'][task]['images']:,}" for f in full if task in f["test"]):
            counts.setdefault(count, []).append(title)
    images = "; ".join(f"{count} for {', '.join(titles)}" for count, titles in counts.items())
    given = "data.root=", "train.epochs=", "detector.model=", "text.model="
    changed = [_short(o) for o in plan.overrides if not o.startswith(given)]
    heads = [f["box_head"]["model"] for f in full if f["box_head"]]
    sentences = [
        f"{plan.titles[table]}. Recall in percent on the test images of "
        f"{each(run.params['data.root'] for run in runs)}: {images}",
        f"Detector {each(f['detector']['model'] if f['detector'] else 'none' for f in full)}, "
        f"{f'box head on {each(iter(heads))}, ' if heads else ''}"
        f"text encoder {each(f['text']['model'] for f in full)}, "
        f"{each(run.params['train.epochs'] for run in runs)} epochs "
        f"in {each(f['precision'] for f in full)}",
        _start(plan, table),
    ]
    if changed:
        sentences.append(f"Unless a row sets its own: {', '.join(changed)}")
    if several := [n for name in plan.tables[table] if (n := len(plan.runs_of(name))) > 1]:
        sentences.append(f"± is the standard deviation over {each(iter(several))} seeds")
    if paired:
        sentences.append(
            f"Brackets hold the {LEVEL}% paired bootstrap interval over the images, for the mean "
            "of each row's seeds; it does not cover the spread over seeds"
        )
    return ". ".join(sentences) + "."


def _blocks(lines: list[Line]) -> Iterator[tuple[str, Iterator[Line]]]:
    return groupby(lines, lambda line: f"{line.task}, {line.protocol}")


def _markdown(title: str, caption: str, lines: list[Line], columns: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_|<>\[\]]", r"\\\g<0>", " ".join(text.split()))

    parts = [f"# {title}", escape(caption)]
    for heading, group in _blocks(lines):
        block = list(group)
        shown = [c for c in columns if c != CEILING or any(c in line.figures for line in block)]
        cells = [[escape(line.label), *line.cells(shown)] for line in block]
        align = ["left"] + ["right"] * len(shown)
        grid = tabulate(cells, ["", *shown], "pipe", disable_numparse=True, colalign=align)
        parts += [f"## {escape(heading)}", grid]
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
        parts += [
            r"\midrule",
            rf"\multicolumn{{{len(columns) + 1}}}{{l}}{{\emph{{{escape(heading)}}}}} \\",
        ]
        parts += ["{}" + row([line.label, *line.cells(columns)]) for line in block]
    return "\n".join([*parts, r"\bottomrule", r"\end{tabular}", r"\end{table*}"]) + "\n"


def _csv(lines: list[Line], columns: Sequence[str]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    spreads = [f"{column} sd" for column in columns]
    bounds = [f"{column} {end}" for column in columns for end in ("low", "high")]
    writer.writerow(["task", "protocol", "row", *columns, *spreads, *bounds, "experiments"])
    for line in lines:
        cells = {c: statistics.mean(v) for c, v in line.figures.items()}
        cells |= {f"{c} sd": statistics.stdev(v) for c, v in line.figures.items() if len(v) > 1}
        for c, d in line.differences.items():
            cells |= {c: d.change, f"{c} low": d.low, f"{c} high": d.high}
        numbers = (f"{cells[c]:.2f}" if c in cells else "" for c in (*columns, *spreads, *bounds))
        names = [line.task, line.protocol, as_cell(line.label)]
        writer.writerow([*names, *numbers, " ".join(line.experiments)])
    return text.getvalue()


def _claim(plan: Plan) -> Path:
    """The folder named after the data, or a longer name if other settings have taken that."""
    settings = json.dumps(plan.settings(), indent=2, sort_keys=True, default=str) + "\n"
    plain, longer = FOLDER / plan.data, FOLDER / f"{plan.data}-{files.digest(settings)[:6]}"
    record = plain / SETTINGS
    ours = record.read_text("utf-8") == settings if record.exists() else not any(plain.glob("*"))
    folder = plain if ours and not longer.exists() else longer
    files.write_text(folder / SETTINGS, settings)
    return folder


def write(plan: Plan, results: Results) -> Iterator[Path]:
    """Write each table into the folder of the plan's data and settings. Yields its Markdown."""
    folder = _claim(plan)
    for table in plan.tables:
        paired = list(_differences(plan, table, results))
        lines = [*_lines(plan, table, results), *_published(plan, table), *paired]
        caption = _caption(plan, table, results, bool(paired))
        path, columns = folder / f"table-{table}.md", SHORT.get(table, COLUMNS)
        if table not in PRINTED and any(CEILING in line.figures for line in lines):
            columns = (*columns, CEILING)
        files.write_text(path, _markdown(f"Table {table}", caption, lines, columns))
        files.write_text(path.with_suffix(".csv"), _csv(lines, columns))
        files.write_text(path.with_suffix(".tex"), _latex(caption, lines, columns))
        yield path
