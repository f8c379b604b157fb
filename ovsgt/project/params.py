"""Reading a project's `params.yaml`, and its other YAML files, as DVC reads them."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from ovsgt.core.errors import InputError
from ovsgt.runtime import files

PARAMS = Path("params.yaml")


def read_yaml(path: Path, kind: str = "safe") -> Any:
    """YAML 1.2, where `on` is a word and `3e-3` a number. The kind `rt` keeps comments."""
    if not path.exists():
        raise InputError(f"no {path} here; run `ovsgt init .` first")
    yaml = YAML(typ=kind)
    yaml.preserve_quotes = True
    with files.open_text(path) as file:
        try:
            values = yaml.load(file)
        except YAMLError as error:
            cause = " ".join(str(error).partition("\n\n")[0].split())
            raise InputError(f"{path}: {cause}; correct it") from None
    if not isinstance(values, dict):
        raise InputError(f"{path}: holds no `name: value` lines; restore it")
    return values


def sections(values: dict[str, Any] | None = None) -> dict[str, dict[str, Any]]:
    """Of the project's params, or of other `values`."""
    return {
        name: keys for name, keys in (values or read_yaml(PARAMS)).items() if isinstance(keys, dict)
    }


def dotted(values: dict[str, Any] | None = None) -> dict[str, Any]:
    """Every param by its full name, such as `graph.k`."""
    return {
        f"{name}.{key}": v for name, keys in sections(values).items() for key, v in keys.items()
    }
