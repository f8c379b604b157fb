import hashlib
import io
import json
import random
import shutil
import subprocess
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from benchmarks import generate
from ovsgt.cli import app
from ovsgt.core.errors import InputError
from ovsgt.data import download, transfer
from tests import test_raw_vg
from tests.helpers import SHARED, needs_shared, read


@pytest.fixture(autouse=True)
def local_and_quick(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "PAUSES", (0, 0))


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Every address points at a local server, which serves the folder returned."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    with serving(partial(SimpleHTTPRequestHandler, directory=folder)) as address:
        for name, sources in download.DATA_SETS.items():
            local = [
                replace(
                    source,
                    url=f"{address}/{source.name}",
                    sha256=source.sha256 if name == "vrd" else None,
                )
                for source in sources
            ]
            monkeypatch.setitem(download.DATA_SETS, name, local)
        yield folder


def fetch(*arguments):
    return CliRunner().invoke(app, ["download", *arguments])


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def serve_gqa(site, extra=()):
    cup = {"name": "cup", "x": 1, "y": 1, "w": 5, "h": 5}
    objects = {"a": cup | {"relations": [{"name": "near", "object": "b"}]}, "b": cup}
    image = {"width": 20, "height": 10, "objects": objects}
    graphs = {"train": {"1": image, "2": image}, "val": {"3": image}}
    zipped(
        site / "sceneGraphs.zip",
        {f"{split}_sceneGraphs.json": json.dumps(graphs[split]) for split in graphs},
    )
    Image.new("RGB", (20, 10)).save(photo := io.BytesIO(), "JPEG")
    names = ["images/1.jpg", "images/2.jpg", "images/3.jpg", *extra]
    zipped(site / "images.zip", dict.fromkeys(names, photo.getvalue()))


@needs_shared
def test_vrd_passes_its_real_checksums_and_is_read(site, tmp_path):
    for path in (SHARED / "data" / "vrd").iterdir():
        (site / path.name).symlink_to(path)
    output = fetch("vrd").output
    assert output.startswith("vrd is 6 MB") and "data.missing_photos=allow" in output
    assert len(read(tmp_path / "vrd", missing_photos="allow")) == 5000


def test_photos_can_be_added_later_and_nothing_is_fetched_twice(site, tmp_path):
    serve_gqa(site)
    assert fetch("gqa", "--no-photos").output.startswith("gqa is 45 MB")
    assert not (tmp_path / "gqa" / "images").exists()
    (site / "sceneGraphs.zip").unlink()
    shutil.rmtree(tmp_path / "gqa-downloads")
    (edited := tmp_path / "gqa" / "val_sceneGraphs.json").write_text(
        text := edited.read_text().replace("cup", "mug", 1)
    )
    assert fetch("gqa").output.startswith("gqa is 20.0 GB")
    assert read(tmp_path / "gqa").has_photo.all() and edited.read_text() == text
    shutil.rmtree(tmp_path / "gqa-downloads")
    (site / "images.zip").unlink()
    assert fetch("gqa").exit_code == 0


def test_vg150_is_found_at_any_depth_of_its_archive_and_links_are_left_out(site, tmp_path):
    generate.vg150(source := tmp_path / "source", 30)
    (source / "VG-SGG-link.h5").symlink_to(tmp_path / "outside")
    with tarfile.open(site / "vg_data.tar.gz", "w:gz") as archive:
        archive.add(source, "vg_data/stanford_filtered")
    assert "whose size is not known" in fetch("vg150", "--no-photos", "--to", "a b").output
    assert len(read(tmp_path / "a b", missing_photos="allow")) == 24  # The others have no relation.
    assert len(list((tmp_path / "a b").glob("[!.]*"))) == 3


def test_raw_visual_genome_is_ready_to_read(site, tmp_path):
    things = [(["man"], (0, 0, 9, 9)), (["hat"], (0, 0, 4, 4))]
    source = test_raw_vg.write(tmp_path / "source", things, [(0, "wearing", 1)], range(20))
    for path in source.glob("*.json"):
        shutil.make_archive(site / path.name, "zip", source, path.name)
    for path in source.glob("*.txt"):
        shutil.copy(path, site)
    assert fetch("vg", "--no-photos").exit_code == 0
    assert len(read(tmp_path / "vg", missing_photos="allow").relations) == 20


def test_no_member_is_unpacked_outside_the_folder(site, tmp_path):
    serve_gqa(site, ["../../up.jpg", f"{tmp_path}/absolute.jpg", "__MACOSX/images/._1.jpg"])
    assert fetch("gqa").exit_code == 0
    photos = list(tmp_path.rglob("*.jpg"))
    assert {photo.parent for photo in photos} == {tmp_path / "gqa" / "images"} and len(photos) == 5


def test_a_dead_link_says_which_file_to_put_where(site, tmp_path):
    result, store = fetch("gqa"), tmp_path / "gqa-downloads"
    assert result.exit_code == 1
    assert f"get sceneGraphs.zip elsewhere, put it in {store}," in result.output
    serve_gqa(store)
    assert fetch("gqa").exit_code == 0


def test_only_a_file_with_the_right_checksum_is_kept(site, tmp_path):
    serve_gqa(site)
    sources = download.DATA_SETS["gqa"]
    sources[0] = replace(sources[0], sha256="0" * 64)
    assert "SHA-256" in fetch("gqa").output and not list(tmp_path.glob("gqa-downloads/scene*"))
    (own := tmp_path / "gqa-downloads" / "sceneGraphs.zip").write_text("Another release")
    assert f"{own}: its SHA-256" in fetch("gqa").output and own.exists()
    own.unlink()
    digest = hashlib.sha256((site / "sceneGraphs.zip").read_bytes()).hexdigest()
    sources[0] = replace(sources[0], sha256=digest)
    assert fetch("gqa").exit_code == 0


@pytest.mark.parametrize("fault", ["not a whole archive", "holds no val_sceneGraphs.json"])
def test_a_wrong_archive_is_named(site, fault):
    zipped(path := site / "sceneGraphs.zip", {"train_sceneGraphs.json": "{}"})
    if "whole" in fault:
        path.write_text("<html>Moved</html>")
    result = fetch("gqa")
    assert result.exit_code == 1 and fault in result.output
    if "holds" in fault:
        Path("gqa/val_sceneGraphs.json").write_text("{}")
        assert fetch("gqa", "--no-photos").exit_code == 0


def test_nothing_that_is_fetched_enters_git(site, tmp_path):
    serve_gqa(site)
    subprocess.run(["git", "init", "--quiet", "project"], check=True)
    assert fetch("gqa", "--to=project/data/gqa").exit_code == 0
    assert not subprocess.check_output(["git", "-C", "project", "status", "--porcelain"])


@pytest.fixture
def flaky():
    """A server that hangs up after as many bytes as `cuts` says. It logs where it `starts`."""

    class Flaky(BaseHTTPRequestHandler):
        content, tag, skips = random.Random(0).randbytes(1000), '"1"', True

        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            if not self.skips or self.headers.get("If-Range", self.tag) != self.tag:
                start = 0
            self.starts.append(start)
            cut, rest = self.cuts.pop(0) if self.cuts else None, self.content[start:]
            self.send_response(503 if cut == "busy" else 416 if not rest else 206 if start else 200)
            if start:
                self.send_header("Content-Range", f"bytes {f'{start}-999' if rest else '*'}/1000")
            self.send_header("ETag", self.tag)
            self.send_header("Content-Length", len(rest))
            self.end_headers()
            self.wfile.write(b"" if cut == "busy" else rest[:cut])

    Flaky.cuts, Flaky.starts = [], []
    with serving(Flaky) as Flaky.url:
        yield Flaky


@pytest.mark.parametrize(
    ("skips", "starts"), [(True, [0, 100, 100, 300, 600, 950]), (False, [0] * 6)]
)
def test_a_dropped_connection_is_taken_up_again(flaky, tmp_path, skips, starts):
    flaky.cuts, flaky.skips = [100, "busy", 200, 300, 350], skips
    transfer.transfer(flaky.url, tmp_path / "x")
    assert (tmp_path / "x").read_bytes() == flaky.content and flaky.starts == starts


@pytest.mark.parametrize("changed", [False, True])
def test_a_later_run_goes_on_unless_the_file_has_changed(flaky, tmp_path, changed):
    flaky.cuts = [400, 0, 0]
    with pytest.raises(InputError, match="run this again to go on"):
        transfer.transfer(flaky.url, tmp_path / "x")
    if changed:
        flaky.content, flaky.tag = flaky.content[::-1], '"2"'
    transfer.transfer(flaky.url, tmp_path / "x")
    assert (tmp_path / "x").read_bytes() == flaky.content
    assert flaky.starts[-1] == (0 if changed else 400)


@pytest.mark.parametrize(("extra", "starts"), [(b"", [1000]), (b"more", [1004, 0])])
def test_a_part_with_nothing_left_to_fetch(flaky, tmp_path, extra, starts):
    (tmp_path / "x.partial").write_bytes(flaky.content + extra)
    transfer.transfer(flaky.url, tmp_path / "x")
    assert (tmp_path / "x").read_bytes() == flaky.content and flaky.starts == starts
