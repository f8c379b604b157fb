"""Videos, with a stand-in for the model: it sees the white square of `clips.square`."""

import csv
import itertools
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import ovsgt
from ovsgt.cli import app
from ovsgt.data.formats import jsonl
from ovsgt.data.formats.records import Object, Relation
from ovsgt.video.frames import read_frames
from ovsgt.video.smoothing import Smoother
from ovsgt.viz import drawing
from tests.clips import square, write_clip
from tests.helpers import read_lines

TIMES = np.arange(40) / 10


def graph(x, label="man", predicate="riding", score=0.3):
    objects = [
        Object(label=label, box=(x + 0.5, 10.5, x + 30.5, 40.5), score=0.9),
        Object(label="horse", box=(10.5, 50.5, 150.5, 90.5), score=0.9),
    ]
    relations = [Relation(0, predicate, 1, score)] if score else []
    return ovsgt.SceneGraph("", 160, 96, objects, relations)


@pytest.fixture
def model(tmp_path, monkeypatch):
    decoder = SimpleNamespace(params=SimpleNamespace(min_score=0.1))
    model = SimpleNamespace(did=[], limit=99, fingerprint="", names=id, decoder=lambda _: decoder)

    def look(name, image, given, request):
        if len(model.did) == model.limit:
            raise KeyboardInterrupt
        model.did.append(name)
        x = int(np.argmax(np.asarray(image)[25].min(axis=1) > 200))
        found = graph(x, predicate="=riding")
        return ovsgt.SceneGraph(name, *image.size, found.objects, found.relations)

    model.graph = look
    monkeypatch.setattr("ovsgt.prediction.model.load", lambda folder, detector: model)
    monkeypatch.setattr(drawing, "FRAME", (400, 400))
    monkeypatch.chdir(tmp_path)
    scenes = [square(n, "navy" if n < 23 else "darkorange") for n in range(40)]
    write_clip("clip.mp4", scenes, TIMES, movflags="faststart")
    return model


def predict(*arguments, status=0):
    done = CliRunner().invoke(app, ["predict", *arguments], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def written(out="g"):
    return {path.name: path for path in Path(out).glob("videos/*/*")}


def smoothed(graphs):
    smooth = Smoother(4, 0.1)
    return [smooth(g, n / 4, not n) for n, g in enumerate(graphs)]


def test_a_flickering_relation_and_name_last():
    scores, labels = [0.28, 0, 0.11, 0] * 4, ["man", "person"] * 8
    shown = smoothed(map(graph, range(0, 64, 4), labels, ["riding"] * 16, scores, strict=True))
    assert {(*g.names(), *(r.predicate for r in g.relations)) for g in shown} == {
        ("man 1", "horse 2", "riding")
    }


def test_a_relation_that_stops_ends_and_another_takes_its_place():
    graphs = [graph(0)] * 8 + [graph(0, predicate="feeding")] * 8 + [graph(0, score=0)] * 12
    first, second = ovsgt.events(smoothed(graphs)).to_dict("records")
    assert (first["predicate"], first["from"], second["predicate"]) == ("riding", 0, "feeding")
    assert 2 < first["to"] == second["from"] <= 3.5 and 4 < second["to"] <= 6.5


def test_an_object_outlasts_a_missed_frame_but_not_its_leaving():
    alone = ovsgt.SceneGraph("", 160, 96, graph(0).objects[1:], [])
    empty = ovsgt.SceneGraph("", 160, 96, [], [])
    shown = smoothed([graph(0), alone, graph(4), *[alone] * 9, empty])
    assert [g.names() for g in shown[:3]] == [["man 1", "horse 2"]] * 3
    assert shown[-2].names() == ["horse 2"] and not shown[-2].relations and not shown[-1].objects


def test_a_track_does_not_hop_to_another_thing_beside_it():
    shown = smoothed([graph(0), graph(16, "dog", "biting"), graph(0)])
    assert [(g.names()[0], g.objects[0].box[0]) for g in shown] == [("man 1", 0.5)] * 3


@pytest.mark.parametrize("rotation", [0, 90, -90, 180])
def test_frames_are_upright_and_sampled_by_their_own_times(tmp_path, rotation):
    times = [0, 0.02, 0.04, 0.3, 0.5, 0.52, 2.1, 2.2, 2.5]
    path = write_clip(tmp_path / "a.mov", [square(5)] * len(times), times, rotation)
    samples = [frame for frame in read_frames(path, 2) if frame.is_sample]
    assert [frame.time for frame in samples] == [0, 0.5, 2.1, 2.5]
    assert np.abs(np.asarray(samples[1].image(), int) - square(5)).mean() < 5


def test_out_gets_records_events_and_a_film_and_a_cut_ends_all(model):
    printed = predict("clip.mp4", "--out=g", "--json").stdout
    records = read_lines(written()["graphs.jsonl"])
    assert records == list(map(json.loads, printed.splitlines()))
    assert records == [g.to_dict() for g in ovsgt.watch(model, "clip.mp4")]
    assert [r["time"] for r in records] == [0, 0.5, 1, 1.5, 2, 2.3, 2.5, 3, 3.5]
    assert [r["objects"][0]["track"] for r in records] == [1] * 5 + [3] * 4
    assert len(jsonl.read_scenes(written()["graphs.jsonl"])) == 9
    events = csv.reader(written()["events.csv"].read_text().splitlines())
    assert [row[:5] for row in events] == [
        ["subject", "predicate", "object", "from", "to"],
        ["man", "'=riding", "horse", "0.0", "2.3"],
        ["man", "'=riding", "horse", "2.3", "3.5"],
    ]
    film = list(read_frames(written()["annotated.mp4"], 1))
    assert [frame.time for frame in film] == pytest.approx(TIMES)
    assert np.abs(np.asarray(film[0].image((160, 96)), int) - square(0)).max() > 100


def test_a_stopped_run_goes_on_and_a_finished_one_is_not_touched(model):
    predict("clip.mp4", "--out=whole")
    model.did, model.limit = [], 4
    predict("clip.mp4", "--out=g", status=130)
    (journal,) = Path("g/.cache").glob("video-*")
    journal.write_bytes(journal.read_bytes()[:-9])  # As a kill would leave it.
    model.did, model.limit = [], 99
    predict("clip.mp4", "--out=g")
    assert len(model.did) == 6
    assert written()["graphs.jsonl"].read_bytes() == written("whole")["graphs.jsonl"].read_bytes()
    written()["events.csv"].write_text("edited")
    predict("clip.mp4", "--out=g")
    assert len(model.did) == 6 and written()["events.csv"].read_text() == "edited"


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_damaged_video_is_named_and_what_was_read_is_kept(model, suffix):
    options = {"movflags": "faststart"} if suffix == ".mp4" else {}
    path = write_clip(Path(f"torn{suffix}"), list(map(square, range(40))), TIMES, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    for _ in range(2):
        assert f"error: {path}: " in predict(str(path), "--out=g", status=1).stderr
    assert 2 < len(read_lines(written()["graphs.jsonl"])) < 8 and len(written()) == 3


def test_a_file_that_is_no_video_leaves_the_others_done(model):
    Path("empty.mp4").touch()
    Path("list.mp4").write_text("ffconcat version 1.0\nfile clip.mp4\n")
    done = predict("empty.mp4", "list.mp4", "gone.mp4", "clip.mp4", "--out=g", status=1)
    assert done.stderr.count("not a readable video") == 2 and "no such video" in done.stderr
    assert len(list(Path("g/videos").iterdir())) == 1


@pytest.mark.parametrize("option", ["--fps=0", "--fps=nan", "--top=3"])
def test_an_option_that_cannot_work_is_refused(model, option):
    assert option[2:5] in predict("clip.mp4", option, status=1).output and not model.did


def test_watching_reads_no_further_than_it_is_asked(model):
    assert len(list(itertools.islice(ovsgt.watch(model, "clip.mp4"), 2))) == len(model.did) == 2


def test_without_the_extra_one_line_names_it():
    code = "import sys; sys.modules['av'] = None; import ovsgt; ovsgt.watch"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.endswith("run pip install '.[video]'\n")
