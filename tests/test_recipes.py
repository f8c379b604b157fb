"""The manual's recipes, run as they are written."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from ovsgt.cli import app
from tests.clips import pan, write_clip
from tests.helpers import DEMO, REPOSITORY


@pytest.fixture(autouse=True)
def inputs(headed, tmp_path, monkeypatch):
    monkeypatch.setattr("ovsgt.prediction.model.SHIPPED", headed.folder / "model")
    monkeypatch.chdir(tmp_path)
    for folder in "photos", "labels":
        Path(folder).mkdir()
    photo = Image.open(DEMO / "images/test-000.png").convert("RGB")
    photo.save("photo.jpg")
    shutil.copy("photo.jpg", "photos/other.jpg")
    write_clip("clip.mp4", pan(photo, 4), [0, 0.1, 0.2, 0.3])
    Path("labels/other.txt").write_text("0 .5 .3 .2 .4\n1 .5 .6 .5 .4\n")
    Path("labels/classes.txt").write_text("person\nhorse\n")
    results = [{"image_id": 1, "category_id": 1, "bbox": [9, 9, 50, 50], "score": 0.5}]
    Path("results.json").write_text(json.dumps(results))
    listing = {
        "images": [{"id": 1, "file_name": "other.jpg"}],
        "categories": [{"id": 1, "name": "dog"}],
    }
    Path("instances.json").write_text(json.dumps(listing))


@pytest.mark.parametrize(
    ("page", "printed", "made"),
    [
        ("predict", "other.jpg", ["graph.png"]),
        ("questions", "(2, 2, 3)", ["riders/index.html"]),
        ("own-boxes", "[('person', 0.9, 7), ('horse', 0.8, 3)]", []),
        ("video", "clip.mp4#t=0.3", ["graphs/videos/clip-*/annotated.mp4"]),
        ("corrections", "the 1 of 1 tasks", ["corrected/graphs.jsonl"]),
    ],
)
def test_a_page_s_recipes_run(page, printed, made, capsys):
    text = (REPOSITORY / "docs" / f"{page}.md").read_text()
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(code, {})
            continue
        for _, *arguments in map(shlex.split, code.splitlines()):
            if "export.json" in arguments:  # As if each task had been submitted.
                tasks = Path("studio/tasks.json").read_text()
                Path("export.json").write_text(tasks.replace('"predictions"', '"annotations"'))
            done = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert done.exit_code == 0, done.output
            print(done.stdout)
    assert printed in capsys.readouterr().out and all(any(Path().glob(name)) for name in made)
