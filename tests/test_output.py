"""The `--out` folder and the search for photos, with a stand-in for the model."""

import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from typer.testing import CliRunner

from ovsgt.cli import app
from ovsgt.core.errors import InputError
from ovsgt.data.formats import coco
from ovsgt.data.formats.records import Object, Relation
from ovsgt.prediction import ledger, output
from ovsgt.viz import drawing, page
from ovsgt.viz.scene_graph import SceneGraph
from tests.helpers import read_lines, write_lines

NAMES = ["a/x.png", "b/x.png", "y.png"]


def photo(path, shade):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 30), (shade, 0, 0)).save(path)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """Names a photo's first object by its shade. It lists what it `did`, after `before(name)`."""
    model = SimpleNamespace(did=[], before=lambda name: None, decoder=lambda request: None)

    def graph(name, image, given, request, cache):
        model.before(name)
        model.did.append(name)
        labels = str(image.getpixel((0, 0))[0]), "horse"
        objects = [Object(label=label, box=(0.0, 0.0, 9.5, 9.5)) for label in labels]
        return SceneGraph(name, *image.size, objects, [Relation(0, "on", 1, 0.5)], image)

    monkeypatch.setattr("ovsgt.prediction.model.load", lambda folder, detector: model)
    model.fingerprint, model.graph, model.names = "", graph, lambda request: None
    monkeypatch.setattr(drawing, "FRAME", (150, 150))
    for number, name in enumerate(NAMES):
        photo(tmp_path / "here/photos" / name, 50 * number)
    monkeypatch.chdir(tmp_path / "here")
    return model


def predict(*arguments, status=0):
    done = CliRunner().invoke(app, ["predict", *arguments], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def listed(folder="g"):
    records = read_lines(Path(folder, "graphs.jsonl"))
    return [(record["image"], int(record["objects"][0]["label"])) for record in records]


def results():
    return {path: path.read_bytes() for path in Path("g").glob("[!.]*/*")} | {"graphs": listed()}


WHOLE = list(zip(NAMES, (0, 50, 100), strict=True))


def as_version_0_2_wrote_it(monkeypatch):
    """An entry in a file of its own, with absolute paths, and no seal on anything."""
    for entry in read_lines(Path("g", ledger.JOURNAL)):
        fields = {name: entry[name] for name in ("path", "root", "record")} | {"key": "old"}
        Path("g/.cache", f"{entry['stem']}.json").write_text(json.dumps(fields))
    Path("g", ledger.JOURNAL).unlink()
    for path in [*Path("g").glob("*/*.jpg"), Path("g/index.html")]:
        path.write_bytes(path.read_bytes().rpartition(b"<!-- ovsgt")[0])
    monkeypatch.setattr(output, "OLD_TEMPLATE", hashlib.sha256(page.template()).hexdigest())


@pytest.fixture(params=["new", "0.2.0"])
def written(request, model, monkeypatch):
    predict("photos", "--out=g", "--coco")
    if request.param == "0.2.0":
        as_version_0_2_wrote_it(monkeypatch)
    model.did.clear()
    return request.param


def fail(error):
    def raise_it(*arguments):
        raise error

    return raise_it


@pytest.mark.parametrize(
    ("error", "status"),
    [(InputError("no"), 1), (KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "full"), 1)],
)
def test_a_failed_run_removes_nothing(written, model, error, status):
    before, model.before = results(), fail(error)
    predict("photos", "--out=g", "--top=1", status=status)
    assert results() == before


def test_a_photo_that_is_away_unreadable_or_without_boxes_keeps_its_graph(written):
    before = results()
    Path("photos/a/x.png").unlink()
    Path("photos/y.png").write_text("junk")
    write_lines(Path("boxes.jsonl"), [{"image": "y.png", "objects": []}])
    done = predict("photos", "../typo.png", "--out=g", "--boxes=boxes.jsonl", status=1)
    assert done.stderr.count("error:") == 3 and results() == before


def test_a_disk_that_fills_keeps_each_picture_with_its_graph(written, monkeypatch):
    before = results()
    photo("photos/y.png", 200)
    monkeypatch.setattr(ledger.Ledger, "add", fail(OSError(errno.ENOSPC, "full")))
    predict("photos", "--out=g", status=1)
    assert results() == before


def test_any_failure_of_one_photo_leaves_the_rest_done(model):
    model.before = lambda name: name == "a/x.png" and 1 / 0
    assert "a/x.png: ZeroDivisionError" in predict("photos", "--out=g", status=1).stderr
    assert listed() == WHOLE[1:]


def damage_the_cache(how):
    if how == "deleted":
        shutil.rmtree("g/.cache")
    for path in sorted(Path("g/.cache").glob("*.json*"))[: None if how == "emptied" else 1]:
        path.write_bytes(path.read_bytes()[20:] if how == "cut" else b"")


@pytest.mark.parametrize("how", ["deleted", "emptied", "cut"])
def test_a_damaged_cache_loses_and_doubles_nothing(written, how):
    before = results().keys()
    damage_the_cache(how)
    photo("photos/z.png", 150)
    predict("photos/z.png", "--out=g")
    assert listed() == [*WHOLE, ("z.png", 150)]
    predict("photos", "--out=g")
    assert listed() == [*WHOLE, ("z.png", 150)] and len(results().keys() - before) == 2


def test_changed_photos_keep_their_places_without_the_cache(written):
    damage_the_cache("deleted")
    for name in NAMES:
        photo(f"photos/{name}", 200)
    predict("photos", "--out=g")
    assert listed() == [(name, 200) for name in NAMES]


def test_graphs_that_nothing_else_holds_are_not_replaced(written):
    damage_the_cache("emptied")
    Path("g/index.html").unlink()
    assert "only copy" in predict("photos/y.png", "--out=g", status=1).output
    assert listed() == WHOLE


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_the_folder_travels_with_its_photos(written, model, monkeypatch, tmp_path, carry):
    carry(tmp_path / "here", tmp_path / "far/there", copy_function=shutil.copy)
    monkeypatch.chdir(tmp_path / "far/there")
    for part in "photos/b", "photos":
        predict(part, "--out=g")
        assert listed() == WHOLE
    assert len(model.did) == (0 if written == "new" else 3)


@pytest.mark.parametrize(
    ("old", "new", "arguments"),
    [
        ("g", "far/g", ["photos", "--out=far/g"]),
        ("photos", "far/album", ["far/album", "--out=g"]),
        ("photos/a", "photos/a2", ["photos", "--out=g"]),
    ],
)
def test_photos_and_folder_may_move_apart(written, old, new, arguments):
    os.renames(old, new)
    predict(*arguments)
    found = listed(arguments[1].removeprefix("--out="))
    assert [(name.replace("a2", "a"), shade) for name, shade in found] == WHOLE


@pytest.mark.parametrize("damaged", [False, True])
def test_another_photo_of_the_same_name_replaces_no_graph(written, damaged):
    if damaged:
        damage_the_cache("deleted")
    photo("others/y.png", 200)
    predict("others", "--out=g")
    assert sorted(shade for _, shade in listed()) == [0, 50, 100, 200]
    assert len(dict(listed())) == 4
    predict("photos", "--out=g")
    assert len(listed()) == 4


@pytest.mark.parametrize("name", ["graphs.jsonl", coco.FILE, "index.html"])
def test_an_edit_during_a_run_survives_and_so_does_the_run(written, model, name):
    photo("photos/z.png", 150)
    model.before = lambda _: Path("g", name).write_text("mine")
    message = predict("photos", "--out=g", status=1).output
    (ours,) = Path("g").glob(f"{Path(name).stem}-*")
    assert Path("g", name).read_text() == "mine"
    assert ours.name in message and "z.png" in ours.read_text()
    Path("g", name).rename("mine")
    model.before = fail(AssertionError("done twice"))
    predict("photos", "--out=g")
    assert len(listed()) == 4


def test_an_edit_is_noticed_without_the_cache(written):
    damage_the_cache("deleted")
    (graphs := Path("g/graphs.jsonl")).write_text(text := graphs.read_text().replace("on", "by"))
    assert "edited" in predict("photos", "--out=g", status=1).output
    assert graphs.read_text() == text


def test_one_run_writes_at_a_time_and_a_killed_one_holds_nothing():
    hold = "import filelock; (l := filelock.FileLock('g/.cache/lock')).acquire(); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", hold], **pipes) as other:
        other.stdout.readline()
        assert "another run" in predict("photos", "--out=g", status=1).output
        other.kill()
    predict("photos", "--out=g")


def test_a_run_killed_before_it_listed_its_photos_has_kept_them(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(output.Output, "publish", lambda *arguments: None)
        predict("photos", "--out=g")
    predict("photos/b", "--out=g")
    assert listed() == WHOLE and len(model.did) == 3


def test_only_a_new_folder_is_kept_out_of_git():
    Path("mine").mkdir()
    for folder in "new/g", "mine":
        predict("photos/a", "--out", folder)
    assert {str(p): p.read_text() for p in Path().rglob(".gitignore")} == {
        "new/g/.gitignore": "*\n"
    }


def test_our_drawings_are_never_read_back(written):
    shutil.move("photos", "pictures")
    for name in "pictures/IMG-20240101.jpg", "thumbnails/IMG-20240101.jpg":
        photo(name, 0)
    for _ in range(2):
        predict(".", "--out=.")
        assert len(listed(".")) == 5
    drawn = [str(path) for path in Path("pictures").glob("y-*")]
    assert "drawn by" in predict(*drawn, status=1).stderr


def test_a_picture_that_the_user_changed_is_not_overwritten():
    predict("photos/a", "--out=g")
    photo(picture := next(Path("g/pictures").iterdir()), 9)
    mine = picture.read_bytes()
    predict("photos/a", "--out=g", "--top=1")
    assert picture.read_bytes() == mine and len(list(picture.parent.iterdir())) == 2
    assert len(listed()) == 1


def test_links_are_followed_once_and_what_cannot_be_read_is_named():
    photo("outside/z.png", 150)
    for link, target in {"0": "a", "more": "../outside", "a/up": "../..", "gone": "no"}.items():
        Path("photos", link).symlink_to(target)
    Path("outside/back").symlink_to("../photos")
    for name in "clip.MP4", "raw.cr3", "notes.txt":
        Path("photos", name).touch()
    notes = predict("photos", "--out=g").stderr
    assert listed() == sorted([*WHOLE, ("more/z.png", 150)])
    assert notes.count("skipped") == 3 and all(n in notes for n in ("clip.MP4", "raw.cr3", "gone"))


def test_a_record_that_fits_two_photos_is_refused_before_any_work(model):
    write_lines(Path("boxes.jsonl"), [{"image": "x.png", "objects": []}])
    assert "ambiguous" in predict("photos", "--boxes=boxes.jsonl", "--out=g", status=1).output
    assert not model.did and not Path("g").exists()
    write_lines(Path("boxes.jsonl"), [{"image": n, "objects": []} for n in ("x.png", *NAMES[1:])])
    predict("photos", "--boxes=boxes.jsonl")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_any_file_name_gives_valid_text_and_portable_files(model):
    photo(os.fsdecode(b'odd\xff/caf\xe9 "<?>".png'), 150)
    folder, name = os.fsdecode(b"odd\xff"), 'caf%E9 "<?>".png'
    assert predict(folder).stdout.startswith(name)
    for _ in range(2):
        assert json.loads(predict(folder, "--out=g", "--json", "--coco").stdout)["image"] == name
    assert listed() == [(name, 150)] and len(model.did) == 2
    assert next(Path("g/pictures").iterdir()).name.startswith("caf_ _____-")
    assert SceneGraph(folder, 1, 1, [], []).to_dict()["image"] == "odd%FF"
