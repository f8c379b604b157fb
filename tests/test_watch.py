"""DVC notices every change to data and models, and commits none of them."""

import shutil

import pytest

from ovsgt.project import folders
from ovsgt.project.init import init
from ovsgt.project.watch import watch
from tests import project
from tests.helpers import small_demo
from tests.project import UP_TO_DATE, edit, run, stages_run


def in_git(folder):
    """The name of every file in any commit, experiments included, or in the index."""
    objects = run(folder, "git", "rev-list", "--all", "--indexed-objects", "--objects").stdout
    return [line[41:] for line in objects.splitlines()]


def private_data(root):
    small_demo(root, sizes=(2, 1, 1))
    (root / "images" / "secret.txt").write_text("Nowhere else")
    return root


@pytest.fixture
def here(tmp_path, monkeypatch):
    init(tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    project.commit(tmp_path / "project")
    return tmp_path / "project"


@pytest.mark.parametrize(
    ("root", "options"),
    [("data/mine", []), ("my [own]/set", []), ("mine", ["--temp", "--copy-paths", "mine"])],
)
def test_an_experiment_commits_no_data(here, root, options):
    private_data(here / root)
    if not options:  # Tracked labels must not draw the photos in.
        run(here, "git", "add", "--force", f":(literal){root}/train.jsonl")
    run(here, "dvc", "exp", "run", "prepare", "-n", "one", "-S", f"data.root='{root}'", *options)
    assert root in run(here, "git", "show", "--format=", "--all", "--", "dvc.lock").stdout
    assert [name for name in in_git(here) if "secret" in name] == []
    assert "stages/prepare.py" not in in_git(here)


@pytest.mark.parametrize("root", ["data/mine", "mine"])
def test_data_under_dvc_reaches_an_experiment_s_copy(here, root):
    private_data(here / root)
    edit(here / "params.yaml", "data/demo", root)
    watch()
    run(here, "dvc", "add", f"{root}/images")
    run(here, "git", "add", "--force", *(here / root).glob("*.jsonl"))
    project.commit(here)
    assert stages_run(here, "exp", "run", "--temp", "prepare") == ["watch", "prepare"]
    assert [name for name in in_git(here) if "secret" in name] == []


def test_photos_behind_a_link_are_watched_and_stay_out_of_git(here, tmp_path):
    images, store = private_data(here / "data" / "mine") / "images", tmp_path / "store"
    images.rename(store)
    images.symlink_to(store)
    (store / "loop").symlink_to(store)
    edit(here / "params.yaml", "data/demo", "data/mine")
    assert stages_run(here, "exp", "run", "prepare") == ["watch", "prepare"]
    project.commit(here)
    assert [name for name in in_git(here) if "secret" in name] == []

    run(tmp_path, "git", "clone", here, "clone")
    shutil.copytree(images.parent, tmp_path / "clone" / "data" / "mine", symlinks=True)
    shutil.copytree(here / ".dvc" / "cache", tmp_path / "clone" / ".dvc" / "cache")
    run(tmp_path / "clone", "dvc", "checkout", "prepare")
    for folder in here, tmp_path / "clone":
        assert UP_TO_DATE in run(folder, "dvc", "repro", "prepare").stdout
    shutil.copy(store / "val-000.png", store / "new.png")
    (store / "secret.txt").unlink()
    assert stages_run(here, "repro", "prepare") == ["prepare"]


def test_every_file_of_every_folder_model_lies_behind_a_place(here):
    for name in "abcde":
        (here / name / "shards").mkdir(parents=True)
        (here / name / "shards" / "tokenizer.json").write_text(name)
    encoders = "[detr, 'x:maker/hub', 'x:b', 'x:c', 'x:d', 'x:e']"
    (here / "params.yaml").write_text(f"text: {{model: a}}\nencode: {{encoders: {encoders}}}\n")
    watch()
    found = {
        place.name: [path.read_text() for path in folders.own_files(place)]
        for place in (here / "data" / "watched").iterdir()
        if place.is_dir()
    }
    assert found == {
        "text-1": ["a"],
        "encoder-1": ["b"],
        "encoder-2": ["c"],
        "encoder-3": ["d", "e"],
    }
    project.commit(here)
    assert [name for name in in_git(here) if "tokenizer" in name or "encoder-3/" in name] == []


def test_links_are_followed_once_and_never_upwards(tmp_path):
    for name in "root", "one", "two":
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch()
    links = {"root/a": "one", "root/b": "one", "one/c": "two", "two/back": "one", "root/up": ""}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    found = folders.all_files(tmp_path / "root")
    assert found == [tmp_path / "root" / name for name in ("file", "a/file", "a/c/file")]
