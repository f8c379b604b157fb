import sys
from pathlib import Path

import pytest
import yaml

from ovsgt.project.deps import code_deps
from tests.helpers import REPOSITORY
from tests.project import run


def test_deps_follow_lazy_imports_and_take_plug_in_folders_whole(tmp_path, monkeypatch):
    sources = {
        "stages/a.py": "import os, ovsgt.core.errors\ndef f():\n from ovsgt.plain import lazy",
        "ovsgt/core/errors.py": "import ovsgt.unused",
        "ovsgt/plain/__init__.py": '"""No code."""',
        "ovsgt/plain/lazy.py": "from ..plugs.one import x\nif TYPE_CHECKING:\n import ovsgt.unused",
        "ovsgt/plain/unused.py": "",
        "ovsgt/plugs/__init__.py": "KINDS = 'one', 'two'",
        "ovsgt/plugs/one.py": "",
        "ovsgt/plugs/two.py": "import ovsgt.helper",
        "ovsgt/helper.py": "",
        "ovsgt/unused.py": "",
    }
    monkeypatch.chdir(tmp_path)
    for name, text in sources.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    expected = ["ovsgt/helper.py", "ovsgt/plain/lazy.py", "ovsgt/plugs", "stages/a.py"]
    assert code_deps(["stages.a"]) == expected


@pytest.mark.parametrize("stage", ["release", "watch", "prepare", "graphs"])
def test_a_light_stage_imports_no_torch(stage):
    code = f"import sys, stages.{stage}; print(*sys.modules)"
    assert "torch" not in run(REPOSITORY, sys.executable, "-c", code).stdout.split()


def test_the_run_cache_can_restore_the_costly_stages():
    stages = yaml.safe_load((REPOSITORY / "dvc.yaml").read_text())["stages"]
    uncached = [name for name, stage in stages.items() if "'cache': F" in str(stage.get("outs"))]
    assert {*uncached} <= {"watch", "evaluate"}
