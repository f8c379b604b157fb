"""`tables.yaml`, and the experiments that it asks for."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from ovsgt.core.errors import InputError, some
from ovsgt.runtime import files

ROWS = Path("tables.yaml")
PATHS = ("data.root", "detector.model", "text.model", "train.init")

Name = Annotated[str, msgspec.Meta(pattern=r"^\w[\w-]*\Z")]


class Row(msgspec.Struct, forbid_unknown_fields=True):
    label: str
    tables: list[int | Name]
    set: list[str] = []
    seeds: Annotated[int, msgspec.Meta(ge=1)] = 1
    preset: bool = True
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


class _UniqueKeys(yaml.SafeLoader):
    """A copied row that kept its name must not silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"{twice[0]} is there twice")
        return super().construct_mapping(node, deep)


def _read(path: Path, shape: Any) -> Any:
    if not path.exists():
        raise InputError(f"no {path} here; run `ovsgt init .` first")
    with files.open_text(path) as file:
        try:
            return msgspec.convert(yaml.load(file, _UniqueKeys), shape)
        except (yaml.YAMLError, msgspec.ValidationError) as error:
            raise InputError(f"{path}: {' '.join(str(error).split())}; correct it") from None


def _files(path: Path) -> list[Path]:
    found = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return sorted(p for p in found if "__pycache__" not in p.parts) if path.is_dir() else [path]


def read_params() -> dict[str, Any]:
    sections = _read(Path("params.yaml"), dict[str, dict[str, Any]])
    return {f"{s}.{name}": value for s in sections for name, value in sections[s].items()}


def code_digest() -> str:
    """Of `dvc.yaml` and of all the code that its stages depend on."""
    stages = _read(Path("dvc.yaml"), dict[str, Any])["stages"].values()
    deps = sorted({dep for stage in stages for dep in stage.get("deps", [])})
    paths = [path for d in deps if d.startswith(("ovsgt/", "stages/")) for path in _files(Path(d))]
    return files.digest([list(stages), *(path.read_bytes() for path in paths)])


class Plan:
    """The chosen tables, and the runs that their rows need."""

    def __init__(self, names: Sequence[str], overrides: Sequence[str], seeds: int) -> None:
        self.file: RowsFile = _read(ROWS, RowsFile)
        self.overrides, self.params, self.code = overrides, read_params(), code_digest()
        self._stamps: dict[str, str] = {}
        with files.open_text(Path(self.file.preset)) as file:
            self._preset = re.findall(r"^-S\s+(.*\S)", file.read(), re.MULTILINE)

        titles, rows = {str(k): v for k, v in self.file.tables.items()}, self.file.rows
        listed = {name: list(map(str, row.tables)) for name, row in rows.items()}
        for table in [*names, *(table for tables in listed.values() for table in tables)]:
            if table not in titles:
                raise InputError(f"{ROWS} has no table {table}; it has {some(list(titles), 9)}")
        self.titles = {name: titles[name] for name in names or filter(str.isdigit, titles)}
        self.tables = {t: [name for name in rows if t in listed[name]] for t in self.titles}
        for table in (table for table, members in self.tables.items() if not members):
            raise InputError(f"{ROWS}: table {table} has no rows; add one")

        needed = dict.fromkeys(
            rows[name].baseline_of or name for table in self.tables.values() for name in table
        )
        for name in needed.keys() - rows.keys():
            raise InputError(f"{ROWS}: baseline_of names no row {name}; correct it")
        self.data = Path(os.path.abspath(self._layer(overrides)[0]["data.root"])).name  # noqa: PTH100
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
        folders = {p: os.path.abspath(str(params[p])) for p in PATHS}  # noqa: PTH100
        folders = {param: path for param, path in folders.items() if Path(path).is_dir()}
        for param, path in folders.items():
            params[param] = path
            last[param] = f"{param}={QuotedString(path, Quote.single).with_quotes()}"
            if path not in self._stamps:
                self._stamps[path] = files.digest(list(map(files.stamp, _files(Path(path)))))
        used = {param: v for param, v in params.items() if not param.startswith("finetune.")}
        inputs = [self._stamps[path] for path in folders.values()]
        key = files.digest([self.code, sorted(used.items()), inputs])[:6]
        slug = re.sub(r"\W+", "-", self.data).strip("-") or "data"
        return Run(f"{slug}-{name}-{params['train.seed']}-{key}", name, params, [*last.values()])

    def runs_of(self, row: str) -> list[Run]:
        return [run for run in self.runs if run.row == (self.file.rows[row].baseline_of or row)]

    def check_unchanged(self) -> None:
        if (code_digest(), read_params()) != (self.code, self.params):
            raise InputError("the code or params.yaml changed meanwhile; run this again")
