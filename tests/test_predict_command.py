import json
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from ovsgt.cli import app
from ovsgt.data.formats import coco, read_folder
from ovsgt.detection.detr import Detr
from ovsgt.prediction.model import Model
from ovsgt.runtime import code
from tests.helpers import DEMO, REPOSITORY, count_calls, read_lines, write_lines
from tests.project import run


@pytest.fixture
def predict(trained, tmp_path, monkeypatch):
    """The command, in a folder where photos/a/x.png and photos/b/x.png differ."""
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate("ab"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        shutil.copy(DEMO / "images" / f"test-00{number}.png", f"photos/{name}/x.png")

    def command(*arguments):
        return CliRunner().invoke(
            app, ["predict", f"--model={trained.folder / 'model'}", "--top=3", *arguments]
        )

    return command


def test_other_objects_are_looked_for_anew(predict, tmp_path):
    for name in "ball", "tree":
        assert predict("photos", "--out=out", f"--objects={name}").exit_code == 0
        records = read_lines(tmp_path / "out/graphs.jsonl")
        assert {item["label"] for record in records for item in record["objects"]} == {name}


def test_a_folder_gives_graphs_pictures_and_a_page(predict, tmp_path):
    for name in ".hidden.png", "notes.txt":
        (tmp_path / "photos" / name).write_text("no photo")
    Image.new("L", (1, 1)).save("photos/dot.JPG")
    Image.new("RGB", (5000, 20)).save("photos/wide one.webp")
    Image.new("RGB", (1000, 1)).save("photos/z.png")
    Image.new("RGB", (1, 3000)).save("photos/zz.png")
    done = predict("photos", "--out=photos/out", "--json", "--coco")
    assert done.exit_code == 0, done.output
    records = read_lines(tmp_path / "photos/out/graphs.jsonl")
    names = ["a/x.png", "b/x.png", "dot.JPG", "wide one.webp", "z.png", "zz.png"]
    assert [r["image"] for r in records] == names
    assert sorted(map(json.loads, done.stdout.splitlines()), key=lambda r: r["image"]) == records
    assert len(list(tmp_path.glob("photos/out/pictures/*.jpg"))) == 6
    shutil.copy(f"photos/out/{coco.FILE}", "photos")
    as_coco = read_folder(tmp_path / "photos")[0].scenes
    assert len(as_coco.relations) == sum(len(r["relations"]) for r in records) > 0
    assert len(predict("photos", "--json").stdout.splitlines()) == 6  # Our pictures are no input.


def test_a_second_run_resumes_and_new_words_reuse_the_detections(predict, tmp_path, monkeypatch):
    first = predict("photos", "--out=out").stdout
    looks, graphs = (
        count_calls(monkeypatch, Detr, "forward"),
        count_calls(monkeypatch, Model, "graph"),
    )
    assert predict("photos", "--out=out").stdout == first
    assert (len(looks), len(graphs)) == (0, 0)
    assert predict("photos", "--out=out", "--predicates=feeding").stdout.count("→ feeding →") == 6
    assert (len(looks), len(graphs)) == (0, 2)
    shutil.copy("photos/a/x.png", "photos/b/x.png")
    predict("photos", "--out=out", "--predicates=feeding")
    assert len(graphs) == 3
    a, b = read_lines(tmp_path / "out/graphs.jsonl")
    assert a["objects"] == b["objects"]


def test_an_upgrade_that_changes_features_redoes_the_photos(predict, monkeypatch):
    predict("photos", "--out=out")
    looks = count_calls(monkeypatch, Detr, "forward")
    read = code._read
    with monkeypatch.context() as patch:
        patch.setattr(
            code, "_read", lambda path: ("", []) if path.stem == "pooling" else read(path)
        )
        code.logic_digest.cache_clear()
        done = predict("photos", "--out=out")
    code.logic_digest.cache_clear()
    assert done.exit_code == 0 and len(looks) == 2


def test_empty_files_in_the_cache_are_made_anew(predict, tmp_path):
    first = predict("photos", "--out=out").stdout
    for path in filter(Path.is_file, tmp_path.glob("out/.cache/**/*")):
        path.write_bytes(b"")
    done = predict("photos", "--out=out")
    assert (done.exit_code, done.stdout) == (0, first)


def test_equal_names_from_separate_runs_are_both_kept(predict, tmp_path):
    for folder in "photos/a", "photos/b":
        predict(folder, "--out=out")
    assert [r["image"] for r in read_lines(tmp_path / "out/graphs.jsonl")] == ["a/x.png", "b/x.png"]


def test_an_unreadable_photo_is_named_and_the_rest_are_done(predict, tmp_path):
    (tmp_path / "photos/a/x.png").write_bytes(b"junk")
    done = predict("photos", "--out=out")
    assert done.exit_code == 1 and "x.png: not a readable photo" in done.stderr
    assert [r["image"] for r in read_lines(tmp_path / "out/graphs.jsonl")] == ["b/x.png"]


def test_edited_graphs_are_never_overwritten(predict, tmp_path):
    predict("photos", "--out=out")
    (tmp_path / "out/graphs.jsonl").write_text("my corrections")
    assert "edited" in predict("photos", "--out=out").output
    assert (tmp_path / "out/graphs.jsonl").read_text() == "my corrections"


def test_own_boxes_keep_their_order_and_names_stay_text(predict, tmp_path):
    objects = [{"box": [9, 9, 90, 90]}, {"box": [0, 0, 50, 50], "label": "\x1b[31mred"}]
    write_lines(tmp_path / "boxes.jsonl", [{"image": "a/x.png", "objects": objects}])
    done = predict("photos", "--boxes=boxes.jsonl", "--out=out")
    assert "no record for b/x.png" in done.stderr
    assert r"\x1b[31mred" in done.stdout and "\x1b" not in done.stdout
    (record,) = read_lines(tmp_path / "out/graphs.jsonl")
    assert [o["box"] for o in record["objects"]] == [o["box"] for o in objects]


def test_a_terminal_that_lacks_a_letter_loses_no_result(trained, tmp_path):
    arguments = "predict", DEMO / "images" / "test-000.png", "--model", trained.folder / "model"
    done = run(
        tmp_path, sys.executable, "-m", "ovsgt", *arguments, "--top=1", PYTHONIOENCODING="ascii"
    )
    assert r"\u2192" in done.stdout


def test_help_imports_nothing_heavy():
    modules = run(
        REPOSITORY, sys.executable, "-c", "import sys, ovsgt.cli; print(*sys.modules)"
    ).stdout
    assert not {"numpy", "torch", "pydantic"} & set(modules.split())
