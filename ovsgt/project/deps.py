"""`python -m ovsgt.project.deps`: rewrite the stages' code dependencies from their imports."""

import ast
import re
from pathlib import Path

from ovsgt.project.merge import dump
from ovsgt.project.params import read_yaml
from ovsgt.project.release import PIPELINES
from ovsgt.runtime import files
from ovsgt.runtime.code import SILENT, imports

CODE = "ovsgt/", "stages/"
# These cannot change an output, so neither they nor what they import rerun a stage.
INERT = {
    *SILENT,
    "ovsgt.project.release",
    "stages",
    "stages.preflight",
    "stages.release",
    "stages.share_passes",
    "stages.watch",
}


def _sources(module: str) -> tuple[Path, list[Path]]:
    """A module's dependency, and the files of code in it.

    A package whose `__init__` has code may import its modules by name, and so counts whole.
    """
    folder = Path(*module.split("."))
    if (path := folder.with_suffix(".py")).is_file():
        return path, [path]
    if (path := folder / "__init__.py").is_file():
        tree = ast.parse(path.read_bytes())
        if len(tree.body) > bool(ast.get_docstring(tree)):
            return folder, list(folder.rglob("*.py"))
    return folder, []


def code_deps(modules: list[str]) -> list[str]:
    """The files and folders of the project here that `modules` run."""
    waiting, seen, deps = list(modules), set(INERT), set()
    while waiting:
        module = waiting.pop()
        if module in seen or f"{module.partition('.')[0]}/" not in CODE:
            continue
        seen.add(module)
        waiting.append(module.rpartition(".")[0])
        dep, sources = _sources(module)
        for path in sources:
            deps.add(dep)
            waiting += imports(ast.parse(path.read_bytes()), ".".join(path.parent.parts))
    return sorted(dep.as_posix() for dep in deps if deps.isdisjoint(dep.parents))


def derived(path: Path) -> str:
    """The text of a pipeline, with the code that each stage's commands run last in its `deps`."""
    pipeline = read_yaml(path, "rt")
    for stage in pipeline["stages"].values():
        if code := code_deps(re.findall(r"python -m ([\w.]+)", str(stage["cmd"]))):
            deps = stage.setdefault("deps", [])
            for old in [dep for dep in deps if dep.startswith(CODE)]:
                deps.remove(old)
            deps.extend(code)
    return dump(pipeline)


if __name__ == "__main__":
    for pipeline in map(Path, PIPELINES):
        files.write_text(pipeline, derived(pipeline))
