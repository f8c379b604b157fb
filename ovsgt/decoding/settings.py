"""`evaluation.json` in a model's folder: its params, its calibration and its scores.

`evaluate` writes it beside what `train` wrote, so that other params never cost a new training.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

from ovsgt.core.errors import InputError
from ovsgt.core.params import parse
from ovsgt.decoding.params import DecodingParams
from ovsgt.model.folder import WEIGHTS
from ovsgt.runtime import files

FILE = "evaluation.json"


def write_settings(folder: Path, params: DecodingParams, validation: dict[str, Any]) -> None:
    values = dataclasses.asdict(params)
    decoding = {f.name: values[f.name] for f in dataclasses.fields(DecodingParams)}
    weights = files.content_digest(folder / WEIGHTS)
    content = {"weights": weights, "decoding": decoding, "validation": validation}
    files.write_json(folder / FILE, content)


def read_settings(folder: Path) -> DecodingParams:
    """The defaults, unless these very weights were evaluated."""
    if not (path := folder / FILE).exists():
        return DecodingParams()
    try:
        stored = json.loads(path.read_bytes())
        weights, decoding = stored["weights"], stored["decoding"]
    except ValueError, LookupError, TypeError:
        raise InputError(f"{path}: damaged; restore it, or delete it to use the defaults") from None
    current = weights == files.content_digest(folder / WEIGHTS)
    return parse(DecodingParams, decoding if current else {}, str(path))
