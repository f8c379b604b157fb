"""Digests of our own code, so that stored work is redone when the code that made it changes."""

import ast
from functools import cache
from pathlib import Path

from ovsgt.runtime import files

ROOT = Path(__file__).parents[2]


def _file(module: str) -> Path | None:
    path = ROOT.joinpath(*module.split("."))
    return next(filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py")), None)


@cache
def _read(path: Path) -> tuple[str, set[str]]:
    """A module's code without comments, docstrings and errors' wording; and what it imports."""
    tree, imported = ast.parse(path.read_bytes()), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("ovsgt."):
            imported |= {str(node.module), *(f"{node.module}.{name.name}" for name in node.names)}
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Error"):
            node.args = []
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Constant("")
    return ast.unparse(tree), imported


@cache
def logic_digest(module: str) -> str:
    """Of what a module and all that it imports compute."""
    found, todo = {}, [module]
    while todo:
        if (name := todo.pop()) not in found and (path := _file(name)):
            found[name], imported = _read(path)
            todo += imported
    return files.digest(sorted(found.items()))
