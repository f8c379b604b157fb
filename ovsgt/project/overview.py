"""The experiments in a table that fits a screen."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text
from ruamel.yaml import YAML

from ovsgt.core.errors import InputError, printable, some
from ovsgt.evaluation.labels import TASKS
from ovsgt.project import history
from ovsgt.project.params import PARAMS, dotted

FILES = {"validation": Path("metrics/validation.json"), "test": Path("metrics/recall.json")}
MOST_PARAMS = 4


def _short(value: Any) -> str:
    """Of a folder, only its name."""
    return Path(value).name if isinstance(value, str) and "/" in value else json.dumps(value)


def overview(split: str, last: int) -> Table:
    """The workspace and the `last` experiments, each with the params that set it apart."""
    runs = {}
    for name in history.WORKSPACE, *list(history.finished())[-last:]:
        try:
            figures = json.loads(history.read(name, FILES[split]))
        except InputError:  # It was run only up to an earlier stage.
            figures = {}
        values = dotted(YAML(typ="safe").load(history.read(name, PARAMS)))
        runs[name] = figures, {param: _short(value) for param, value in values.items()}
    usual = {
        param: Counter(values.get(param) for _, values in runs.values()).most_common(1)[0][0]
        for _, own in runs.values()
        for param in own
    }
    tasks = [task for task in TASKS if any(task in figures for figures, _ in runs.values())]
    table = Table(title=f"R@50 / mR@50 on {split}", box=box.SIMPLE_HEAD, collapse_padding=True)
    table.add_column("", overflow="fold")
    for task in tasks:
        table.add_column(TASKS[task], justify="right", no_wrap=True)
    table.add_column("Unlike most", overflow="fold")
    for name, (figures, values) in runs.items():
        own = [f"{param}={value}" for param, value in values.items() if value != usual[param]]
        cells = [
            "{R@50:.1f} / {mR@50:.1f}".format_map(figures[task]) if task in figures else ""
            for task in tasks
        ]
        table.add_row(*(Text(printable(x)) for x in (name, *cells, some(own, MOST_PARAMS))))
    return table
