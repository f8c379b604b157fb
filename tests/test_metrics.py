import json
import tracemalloc
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from benchmarks import plain_metrics
from ovsgt.cli import app
from ovsgt.core import ragged
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import Scenes
from ovsgt.data.formats.jsonl import read_scenes
from ovsgt.evaluation import metrics
from ovsgt.evaluation.baseline import FrequencyBaseline
from ovsgt.evaluation.ceilings import reachable
from ovsgt.evaluation.metrics import first_hits, recalls
from ovsgt.evaluation.score import score
from ovsgt.graphs.ranking import ScoreTable, rank
from tests.helpers import SHARED, batch_of, needs_shared, random_boxes, write_lines

OBJECTS = [
    {"label": "man", "box": [0, 0, 9, 9]},
    {"label": "horse", "box": [5, 5, 30, 30]},
    {"label": "hat", "box": [50, 50, 60, 60]},
]


def record(image, *relations, objects=OBJECTS):
    keys = "subject", "predicate", "object", "score"
    rows = [dict(zip(keys, relation, strict=False)) for relation in relations]
    return {"image": image, "width": 100, "height": 100, "objects": objects, "relations": rows}


def scored(folder, truth, predictions, train=None, **options):
    paths = write_lines(folder / "truth.jsonl", truth), write_lines(folder / "p.jsonl", predictions)
    return score(*paths, train and write_lines(folder / "train.jsonl", train), **options)[0]


@needs_shared
@pytest.mark.parametrize("case", ["gqa", "vrd"])
def test_score_gives_the_reference_results(case):
    folder = SHARED / "metric-cases" / case
    arguments = [f"--{name}={folder / name}.jsonl" for name in ("truth", "predictions", "train")]
    figures = json.loads(CliRunner().invoke(app, ["score", *arguments, "--json"]).stdout)
    expected = json.loads((folder / "expected.json").read_text())
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=0.001)


def test_every_metric_on_a_worked_case(tmp_path):
    truth = [
        record("a", (0, "riding", 1), (0, "riding", 1), (0, "on", 1), (0, "wearing", 2)),
        record("b", (0, "on", 1)),  # It has no prediction, and scores 0.
        record("c"),  # It has no relation, and is left out.
    ]
    predictions = [record("a", (0, "on", 1, 0.5), (0, "riding", 1, 0.9)), record("c")]
    train = [record("t", (0, "on", 1), (0, "wearing", 2), (1, "near", 2))]
    figures = scored(
        tmp_path, truth, predictions, train, held_out=["on", "near"], allow_missing=True
    )
    expected = {"R": 25, "mR": 25, "zR": 100, "ng-R": 37.5, "ng-mR": 37.5, "top3-R": 37.5}
    expected |= {"top3-mR": 37.5, "vrd-R": 20, "top3-vrd-R": 40}
    expected |= {"novel-R": 0, "novel-mR": 0, "seen-R": 200 / 3, "top3-novel-R": 50}
    assert figures == pytest.approx(
        {f"{n}@{k}": v for n, v in expected.items() for k in (20, 50, 100)}
    )


def test_novel_mean_recall_averages_over_all_held_out_predicates(tmp_path):
    truth, predictions = [record("a", (0, "on", 1))], [record("a", (0, "on", 1, 1))]
    options = {"predicates": ["on", "by", "at"], "held_out": ["on", "by"]}
    figures = scored(tmp_path, truth, predictions, **options)
    assert (figures["novel-mR@20"], figures["mR@20"]) == pytest.approx((50, 100 / 3))


@pytest.mark.parametrize(("bottom", "recall"), [(4, 100), (3.9, 0)])
def test_a_box_is_one_pixel_wider_than_its_corners(tmp_path, bottom, recall):
    moved = [{"label": "man", "box": [0, 0, 9, bottom]}, *OBJECTS[1:]]
    predictions = [record("a", (0, "on", 1, 1), objects=moved)]
    assert scored(tmp_path, [record("a", (0, "on", 1))], predictions)["R@20"] == recall


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([record("z")], "image z: not in"),
        ([record("a", (0, "on", 1))], 'image a, relation 0: no "score"'),
        ([record("a"), record("a")], "image a: listed"),
        ([record("a") | {"width": 50}], "50×100"),
    ],
)
def test_faulty_predictions_are_refused(tmp_path, predictions, message):
    with pytest.raises(InputError, match=message):
        scored(tmp_path, [record("a", (0, "on", 1))], predictions)


def crowded(random, most, images=5):
    """Few words and much overlap, so that predictions compete for true relations."""
    counts = random.integers(1, most, images)
    return Scenes(
        images=list(map(str, range(images))),
        sizes=np.full((images, 2), 100),
        box_offsets=np.arange(images + 1) * 9,
        boxes=random.integers(0, 7, (images * 9, 4)) + np.float32([0, 0, 12, 12]),
        labels=random.integers(2, size=images * 9),
        relation_offsets=ragged.to_offsets(counts),
        relations=random.integers([9, 4, 9], size=(counts.sum(), 3)),
        names=["a", "b"],
        predicates=list("pqrst"),
    )


@given(st.integers(0, 999), st.sampled_from([9, metrics.MAX_COMPARISONS]))
def test_metrics_agree_with_a_plain_loop(seed, at_once):
    random = np.random.default_rng(seed)
    truth, ranked = crowded(random, 30), crowded(random, 300)
    with mock.patch.object(metrics, "MAX_COMPARISONS", at_once):
        hits = first_hits(truth, ranked)
    assert recalls(truth, hits) == pytest.approx(plain_metrics.recalls(truth, ranked))


@pytest.mark.parametrize(("images", "relations"), [(10, 1000), (1, 10_000)])
def test_repeated_words_need_little_memory(images, relations):
    random = np.random.default_rng(0)
    same = replace(
        crowded(random, 2, images),
        labels=np.zeros(images * 9, int),
        relation_offsets=np.arange(images + 1) * relations,
        relations=random.integers([9, 1, 9], size=(images * relations, 3)),
    )
    tracemalloc.start()
    first_hits(same, same)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6


@given(st.integers(0, 999), st.sampled_from([1, 2, 7]))
def test_the_short_ranking_holds_the_top_of_every_variant(seed, predicates):
    random = np.random.default_rng(seed)
    batch = batch_of([random_boxes(random, n) for n in (1, 6, 3)], k=None)
    values = torch.tensor(random.normal(size=(len(batch.subjects), predicates)))
    box_scores = torch.tensor(random.random(10))
    ranking = rank(batch, ScoreTable(values), box_scores, top=8, per_pair=3)
    found = ranking.relations[slice(*ranking.offsets[1:3])].tolist()

    def final(triplet):
        s, p, o = triplet
        return (values[s * 5 + o - (o > s), p].exp() * box_scores[1 + s] * box_scores[1 + o]).item()

    everything = [
        [s, p, o] for s in range(6) for o in range(6) if s != o for p in range(predicates)
    ]
    everything.sort(key=final, reverse=True)

    def top(triplets, kept):
        earlier = [sum(t[::2] == u[::2] for u in triplets[:n]) for n, t in enumerate(triplets)]
        return [t for t, count in zip(triplets, earlier, strict=True) if count < kept][:8]

    assert all(top(found, kept) == top(everything, kept) for kept in (1, 3, 99))
    assert ranking.scores[slice(*ranking.offsets[1:3])] == pytest.approx(list(map(final, found)))


@given(st.integers(0, 999), st.sampled_from([0, 0.5, 5, 1e4]))
def test_a_loose_ceiling_changes_no_ranking_and_a_tight_one_spares_most_edges(seed, slack):
    random = np.random.default_rng(seed)
    batch = batch_of([random_boxes(random, n) for n in (1, 12, 3, 9)], k=None)
    values = torch.tensor(random.normal(size=(len(batch.subjects), 4)))
    box_scores, scored = torch.tensor(random.random(25).round(1)), []

    class Loose(ScoreTable):
        def ceiling(self):
            return super().ceiling() + slack * torch.tensor(random.random(len(values)))

        def best(self, edges):
            scored.extend(edges.tolist())
            return super().best(edges)

    found, everything = (
        rank(batch, Loose(values), box_scores, 5),
        rank(batch, ScoreTable(values), box_scores, None),
    )
    first = ragged.positions(everything.offsets) < 5
    np.testing.assert_array_equal(found.relations, everything.relations[first])
    assert slack or len(scored) < len(values) / 2


def test_the_baseline_ranks_overlapping_pairs_first_by_their_commonest_predicate(tmp_path):
    relations = [(0, "riding", 1)] * 2 + [(0, "on", 1)] + [(0, "wearing", 2)] * 9
    train = read_scenes(write_lines(tmp_path / "t.jsonl", [record("a", *relations)]))
    batch = batch_of([train.boxes], k=1)
    complete, scores = FrequencyBaseline(train)(batch, train.labels, np.arange(3))
    ranked = [
        (s, train.predicates[p], o)
        for s, p, o in rank(complete, scores, torch.ones(3), 3).relations
    ]
    assert ranked == [(0, "riding", 1), (1, "wearing", 0), (0, "wearing", 2)]


def test_ceilings_tell_a_lost_box_from_a_pruned_edge(tmp_path):
    relations = (0, "on", 1), (1, "on", 0), (0, "on", 2), (0, "on", 0)
    truth = read_scenes(write_lines(tmp_path / "t.jsonl", [record("a", *relations)]))
    found = replace(truth, boxes=truth.boxes[:2] + 1)
    nodes = found.boxes, np.array([0, 2])
    assert reachable(truth, *nodes).tolist() == [True, True, False, False]
    assert reachable(truth, *nodes, np.array([[0], [1]])).tolist() == [True, False, False, False]
