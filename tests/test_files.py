import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ovsgt.runtime import files


def write_folder(path, text):
    with files.atomic(path) as partial:
        partial.mkdir()
        for name in "ab":
            (partial / name).write_text(text)


def test_a_second_writer_leaves_the_first_one_s_work_alone(tmp_path):
    with files.atomic(path := tmp_path / ("x" * 255)) as partial:
        partial.write_text("first")
        files.write_text(path, "second")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["first"]


def test_writers_of_one_folder_leave_one_whole_folder(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: write_folder(tmp_path / "out", str(n)), range(200)))
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]
    assert (tmp_path / "out/a").read_text() == (tmp_path / "out/b").read_text()


@pytest.mark.parametrize("failure", [PermissionError, KeyboardInterrupt])
def test_a_folder_that_cannot_be_replaced_stays(tmp_path, monkeypatch, failure):
    write_folder(tmp_path / "out", "old")
    replace = Path.replace

    def refuse(path, target):
        if path.suffix == ".partial":
            raise failure
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(failure):
        write_folder(tmp_path / "out", "new")
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]
    assert (tmp_path / "out/a").read_text() == "old"


def test_only_what_a_dead_writer_left_is_cleared_away(tmp_path):
    dead, live, own = (tmp_path / f"x.{part}.partial" for part in ("0" * 16, "1" * 16, "mine"))
    for path in dead, live, own:
        path.touch()
    for path in dead, own:
        os.utime(path, (0, 0))
    files.remove_abandoned(tmp_path)
    assert set(tmp_path.iterdir()) == {live, own}
