"""Digests of our own code, so that stored work is redone when the code that made it changes."""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from ovsgt.runtime import files

ROOT = Path(__file__).parents[2]
SILENT = {"ovsgt", "ovsgt.core.errors", "ovsgt.runtime.progress"}  # They change no output.


def imports(node: ast.AST, package: str) -> Iterator[str]:
    """Every name that may be a module, inside functions too, but not those for types alone."""
    match node:
        case ast.Import(names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module, names, level):
            parent = resolve_name("." * level + (module or ""), package)
            yield from (f"{parent}.{alias.name}" for alias in names)
        case ast.If(ast.Name("TYPE_CHECKING"), _, otherwise):
            yield from imports(ast.Module(otherwise, []), package)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from imports(child, package)


def _file(module: str) -> Path | None:
    path = ROOT.joinpath(*module.split("."))
    return next(filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py")), None)


@cache
def _read(path: Path) -> tuple[str, list[str]]:
    """A module's code without comments, docstrings and messages; and what it imports."""
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name)) if name.endswith("Error") or name == "print":
                node.args = []
            case ast.Module() | ast.ClassDef() | ast.FunctionDef() if ast.get_docstring(node):
                del node.body[0]
    return ast.unparse(tree), list(imports(tree, ".".join(path.parent.relative_to(ROOT).parts)))


@cache
def logic_digest(module: str) -> str:
    """Of what one of our modules, and all of ours that it imports, compute."""
    found, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name.startswith("ovsgt.") and name not in SILENT and name not in found:
            if path := _file(name):
                found[name], imported = _read(path)
                waiting += imported
            else:  # A name inside a module.
                waiting.append(name.rpartition(".")[0])
    return files.digest(sorted(found.items()))
