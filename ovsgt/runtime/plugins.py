"""Folders in which each module is one kind of a thing, chosen by a param."""

import pkgutil
from importlib import import_module
from types import ModuleType

from ovsgt.core.errors import ModelError


def load_kind(package: str, kind: str) -> ModuleType:
    kinds = [module.name for module in pkgutil.iter_modules(import_module(package).__path__)]
    if kind not in kinds:
        raise ModelError(f"{package} has no kind {kind!r}; give one of {', '.join(kinds)}")
    return import_module(f"{package}.{kind}")
