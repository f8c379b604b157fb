"""The experiments in a table that fits a screen."""

import json
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text
from ruamel.yaml import YAML

from ovsgt.core.errors import InputError, printable
from ovsgt.evaluation.labels import TASKS
from ovsgt.project import history
from ovsgt.project.params import PARAMS, dotted

FILES = {"validation": Path("metrics/validation.json"), "test": Path("metrics/recall.json")}


def _short(value: Any) -> str:
    """Of a folder, only its name."""
    return Path(value).name if isinstance(value, str) and "/" in value else json.dumps(value)


def _changes(values: dict[str, Any], earlier: list[dict[str, Any]]) -> str:
    """From the earlier row that is most alike."""
    if not earlier:
        return ""
    unlike = [
        [f"{param}={_short(value)}" for param, value in values.items() if value != row.get(param)]
        for row in earlier
    ]
    nearest = min(unlike, key=len)
    return f"{unlike.index(nearest)}: {', '.join(nearest) or 'the same'}"


def overview(split: str, last: int) -> Table:
    """The workspace and the `last` experiments, a line each."""
    runs = {}
    for name in history.WORKSPACE, *list(history.finished())[-last:]:
        try:
            runs[name] = json.loads(history.read(name, FILES[split]))
        except InputError:  # It was run only up to an earlier stage.
            runs[name] = {}
    params = [dotted(YAML(typ="safe").load(history.read(name, PARAMS))) for name in runs]
    tasks = [task for task in TASKS if any(task in figures for figures in runs.values())]
    table = Table(title=f"R@50 / mR@50 on {split}", box=None, pad_edge=False, expand=True)
    for heading in "", "", *(TASKS[task] for task in tasks):
        table.add_column(heading, no_wrap=True)
    table.add_column("Like row", no_wrap=True, ratio=1)
    for row, (name, figures) in enumerate(runs.items()):
        cells = [
            "{R@50:4.1f} / {mR@50:4.1f}".format_map(figures[task]) if task in figures else ""
            for task in tasks
        ]
        line = str(row), name, *cells, _changes(params[row], params[:row])
        table.add_row(*(Text(printable(cell)) for cell in line))
    return table
