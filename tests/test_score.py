import json

import pytest
import typer
from typer.testing import CliRunner

from ovsgt.cli.options import Command
from ovsgt.cli.score import score
from tests.helpers import write_lines
from tests.test_metrics import OBJECTS, record

app = typer.Typer()
app.command(cls=Command)(score)


@pytest.fixture
def run(tmp_path):
    def run(*options, **files):
        paths = [f"--{name}={write_lines(tmp_path / name, rows)}" for name, rows in files.items()]
        return CliRunner().invoke(app, [*paths, *options])

    return run


def test_the_reference_case(run):
    """Each value follows from docs/metrics.md and the ranks in the comments."""
    man, horse, hat = range(3)
    truth = [
        record("a", *[(man, "riding", horse)] * 2, (man, "on", horse), (man, "wearing", hat)),
        record("b", (man, "on", horse), (man, "wearing", hat)),
        record("c", (hat, "on", man)),
        record("d"),
    ]
    train = [record("t", (man, "on", horse), (man, "wearing", hat), (horse, "near", hat))]

    trees = [{"label": "tree", "box": [70, y, 90, y + 1]} for y in range(30)]
    a = [(man, word, horse) for word in ("riding", "near", "by", "on")]
    a += [(man, "near", tree) for tree in range(3, 33)] + [(man, "wearing", hat)]
    # riding is 1st. on is 4th of its pair and 4th of all. wearing is 32nd, 34th or 35th.
    b = [(horse, "near", 3)] * 60 + [
        (man, "near", horse),
        (man, "on", horse),
        (man, "wearing", hat),
    ]
    # on is 2nd of its pair: unlisted, 5th or 62nd. wearing is 3rd, 6th or 63rd.
    c = [(hat, "on", man), (man, "on", hat)]
    astray = [*OBJECTS[:2], {"label": "hat", "box": [55, 50, 65, 60]}]  # IoU 66 / 176: no hit.
    predictions = [
        record(image, *[(*row, -rank) for rank, row in enumerate(rows)][::-1], objects=objects)
        for image, rows, objects in (
            ("c", c, astray),
            ("a", a, OBJECTS + trees),
            ("b", b, OBJECTS + trees),
        )
    ]

    # R averages over a, b and c; mR over riding (a), on (a, b, c), wearing (a, b) and near (none).
    expected = {
        "R": [(2 / 4 + 1 / 2) / 3, (3 / 4 + 1 / 2) / 3, (3 / 4 + 1 / 2) / 3],
        "mR": [(1 + 1 / 2) / 4, 2 / 4, 2 / 4],
        "zR": [1 / 2] * 3,  # Train lacks a's riding, and c's relation.
        "ng-R": [3 / 4 / 3, 1 / 3, 2 / 3],
        "ng-mR": [(1 + 1 / 3) / 4, (1 + 1 / 3 + 1 / 2) / 4, (1 + 2 / 3 + 1) / 4],
        "top3-R": [(2 / 4 + 1) / 3, (3 / 4 + 1) / 3, (3 / 4 + 1) / 3],
        "top3-mR": [(1 + 1 / 3 + 1 / 2) / 4, (2 + 1 / 3) / 4, (2 + 1 / 3) / 4],
        "vrd-R": [2 / 7, 3 / 7, 3 / 7],  # One prediction hits only one of the two ridings.
        "top3-vrd-R": [3 / 7, 4 / 7, 4 / 7],
        "novel-R": [1 / 2, 1, 1],
        "novel-mR": [1 / 2, 1, 1],
        "seen-R": [2 / 3 / 3] * 3,
        "top3-novel-R": [1 / 2, 1, 1],
    }
    figures = {
        f"{name}@{k}": 100 * share
        for name, shares in expected.items()
        for k, share in zip((20, 50, 100), shares, strict=True)
    }
    counts = {"images": 3, "missing_images": 0, "relations": 7, "predicates": 4}
    done = run("--json", "--holdout=wearing", truth=truth, predictions=predictions, train=train)
    assert json.loads(done.stdout) == pytest.approx(
        figures | counts | {"held_out_predicates": 1}, abs=1e-4
    )


RIGHT = [record(image, (0, "on", 1, 1)) for image in "ab"]
RENAMED = [item | {"label": item["label"] + ".n.01"} for item in OBJECTS]


def test_missing_images_score_0_only_on_request(run):
    files = {"truth": RIGHT, "predictions": RIGHT[:1]}
    assert "no record for 1 of 2 images (b)" in run(**files).output
    table = run("--allow-missing", **files).stdout.splitlines()
    assert table[1].split() == ["R", "50.00", "50.00", "50.00"]
    assert table[-1] == "images: 2, missing images: 1, relations: 2, predicates: 1"


@pytest.mark.parametrize("file", ["predictions", "train"])
@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "the file is empty"),
        ([{"image": "a", "objects": OBJECTS}], 'no record has "relations"'),
        ([record("a", (0, "on.r.01", 1, 1))], "its predicates (on.r.01) have no word in common"),
        ([record("a", (0, "on", 1, 1), objects=RENAMED)], "its names ("),
    ],
)
def test_a_file_that_could_match_nothing_is_refused(run, file, records, message):
    done = run("--allow-missing", **{"truth": RIGHT, "predictions": RIGHT} | {file: records})
    assert done.exit_code == 1 and f"{file}: {message}" in done.output


@pytest.mark.parametrize("relations", [[], [(0, "under", 1, 1)]])
def test_predictions_may_be_empty_or_all_wrong(run, relations):
    predictions = [record(image, *relations) for image in "ab"]
    done = run("--json", "--predicates=on,under", truth=RIGHT, predictions=predictions)
    assert json.loads(done.stdout)["R@100"] == 0


def test_an_option_given_twice_is_refused(run):
    done = run("--predictions=other", truth=RIGHT, predictions=RIGHT)
    assert (done.exit_code, done.output) == (
        1,
        "error: --predictions: given 2 times; give it once\n",
    )
