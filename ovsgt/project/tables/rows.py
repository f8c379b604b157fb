"""`tables.yaml`, and the experiments that it asks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from ovsgt.core.errors import InputError, some
from ovsgt.project import folders, release
from ovsgt.project.deps import CODE
from ovsgt.project.params import dotted, read_yaml
from ovsgt.runtime import files

ROWS = Path("tables.yaml")

Name = Annotated[str, msgspec.Meta(pattern=r"^\w[\w-]*\Z")]


class Row(msgspec.Struct, forbid_unknown_fields=True):
    label: str
    tables: list[int | Name]
    set: list[str] = []
    seeds: Annotated[int, msgspec.Meta(ge=1)] = 1
    preset: bool = True
    seen: bool = False  # With held-out predicates, add a line for the trained ones.
    baseline_of: Name | None = None  # Show the frequency baseline, on that row's object names.


class RowsFile(msgspec.Struct, forbid_unknown_fields=True):
    preset: str
    tables: dict[int | Name, str]
    rows: dict[Name, Row]
    set: list[str] = []


@dataclass(frozen=True)
class Run:
    """One experiment. Its name ends in a digest of the code, the params and the data."""

    name: str
    row: str
    params: dict[str, Any]  # All of them, by dotted name.
    overrides: list[str]

    def training(self) -> str:
        """A name that runs share if they differ only in how their model is evaluated."""
        later = "calibrate.", "evaluate."
        return files.digest([p for p in self.params.items() if not p[0].startswith(later)])


def _read_rows() -> RowsFile:
    try:
        return msgspec.convert(read_yaml(ROWS), RowsFile)
    except msgspec.ValidationError as error:
        raise InputError(f"{ROWS}: {error}; correct it") from None


def _literal(value: str | list[str]) -> str:
    """Text, or a list of texts, as an override spells it."""
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    return QuotedString(value, Quote.single).with_quotes()


def code_digest() -> str:
    """Of `dvc.yaml` and of all the code that its stages depend on."""
    stages = read_yaml(Path("dvc.yaml"))["stages"].values()
    deps = sorted({dep for stage in stages for dep in stage.get("deps", [])})
    code = (Path(dep) for dep in deps if dep.startswith(CODE) or dep.endswith(".py"))
    paths = [path for dep in code for path in folders.all_files(dep)]
    return files.digest([list(stages), *(path.read_bytes() for path in paths)])


class Plan:
    """The chosen tables, and the runs that their rows need."""

    def __init__(
        self,
        names: Sequence[str],
        overrides: Sequence[str],
        seeds: int,
        skipped: Sequence[str] = (),
    ) -> None:
        release.check()
        self.file, self.seeds = _read_rows(), seeds
        self.overrides, self.params, self.code = overrides, dotted(), code_digest()
        self._stamps: dict[Path, str] = {}
        with files.open_text(Path(self.file.preset)) as file:
            self._preset = re.findall(r"^-S\s+(.*\S)", file.read(), re.MULTILINE)

        titles, rows = {str(k): v for k, v in self.file.tables.items()}, self.file.rows
        for name in (name for name in skipped if name not in rows):
            raise InputError(f"{ROWS} has no row {name} to skip; it has {some(list(rows), 9)}")
        listed = {
            name: list(map(str, row.tables))
            for name, row in rows.items()
            if not {name, row.baseline_of} & set(skipped)
        }
        for table in [*names, *(table for tables in listed.values() for table in tables)]:
            if table not in titles:
                raise InputError(f"{ROWS} has no table {table}; it has {some(list(titles), 9)}")
        self.titles = {name: titles[name] for name in names or filter(str.isdigit, titles)}
        self.tables = {t: [name for name in listed if t in listed[name]] for t in self.titles}
        for table in (table for table, members in self.tables.items() if not members):
            raise InputError(f"{ROWS}: table {table} has no rows; add one, or skip fewer")

        needed = dict.fromkeys(
            rows[name].baseline_of or name for table in self.tables.values() for name in table
        )
        for name in needed.keys() - rows.keys():
            raise InputError(f"{ROWS}: baseline_of names no row {name}; correct it")
        self.data = Path(str(folders.absolute(self._layer(overrides)[0]["data.root"]))).name
        self.runs = [
            self._run(name, seed) for name in needed for seed in range(max(rows[name].seeds, seeds))
        ]

    def _layer(self, overrides: Sequence[str]) -> tuple[dict[str, Any], dict[str, str]]:
        """The params under some overrides, and the last override of each param."""
        params, last, parser = dict(self.params), {}, OverridesParser.create()
        for text in overrides:
            try:
                override = parser.parse_override(text)
            except HydraException:
                override = None
            if not override or override.is_sweep_override() or text.startswith(("~", "+")):
                raise InputError(f"{text!r} is no override; write section.name=value or ='a value'")
            if (name := override.key_or_group) not in params:
                raise InputError(f"{text}: params.yaml has no {name}; correct its name")
            params[name], last[name] = override.value(), text
        return params, last

    def _run(self, name: str, seed: int) -> Run:
        row = self.file.rows[name]
        preset = [*self._preset, *self.file.set] if row.preset else []
        params, last = self._layer([*preset, *self.overrides, *row.set])
        if not isinstance(params["train.seed"], int):
            raise InputError(f"param train.seed is {params['train.seed']!r}: give a whole number")
        params["train.seed"] += seed
        last["train.seed"] = f"train.seed={params['train.seed']}"
        if not Path(root := str(params["data.root"])).is_dir():
            raise InputError(f"{root}: no such folder; set data.root to the data set's folder")
        # An experiment runs in a copy of the project, which lacks whatever git doesn't track.
        inputs: list[str] = []
        for param in (param for param in folders.PARAMS if folders.named(params.get(param))):
            params[param] = folders.absolute(params[param])
            last[param] = f"{param}={_literal(params[param])}"
            inputs += map(self._stamp, folders.named(params[param]))
        used = {param: v for param, v in params.items() if not param.startswith("finetune.")}
        key = files.digest([self.code, sorted(used.items()), inputs])[:6]
        slug = re.sub(r"\W+", "-", self.data).strip("-") or "data"
        return Run(f"{slug}-{name}-{params['train.seed']}-{key}", name, params, [*last.values()])

    def _stamp(self, folder: Path) -> str:
        if folder not in self._stamps:
            self._stamps[folder] = files.digest(list(map(files.stamp, folders.all_files(folder))))
        return self._stamps[folder]

    def settings(self) -> dict[str, Any]:
        """What all rows start from. A folder goes by its content, wherever it lies."""
        params = {
            p: v for p, v in self._layer(self.overrides)[0].items() if not p.startswith("finetune.")
        }
        for param in (param for param in folders.PARAMS if param in params):
            params[param] = folders.by_content(params[param])
        return {"params": params, "preset": [*self._preset, *self.file.set], "seeds": self.seeds}

    def runs_of(self, row: str) -> list[Run]:
        return [run for run in self.runs if run.row == (self.file.rows[row].baseline_of or row)]

    def check_unchanged(self) -> None:
        if (code_digest(), dotted()) != (self.code, self.params):
            raise InputError("the code or params.yaml changed meanwhile; run this again")
