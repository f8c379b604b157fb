"""The count prior, new words, and the choice of objects among detections."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from ovsgt.decoding.new_words import BUDGET, NAMES_AT_MOST, TOLL, UNUSED, NewWords

from ovsgt.core.boxes import iou
from ovsgt.decoding.counts import Counts
from ovsgt.decoding.decoder import Decoder
from ovsgt.decoding.joint_names import agree
from ovsgt.decoding.objects import Names, detected_objects
from ovsgt.decoding.params import DecodingParams
from ovsgt.decoding.scores import EdgeScores, PredicateScorer
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.structure import distinct
from tests.helpers import batch_of, random_embeddings, settings
from tests.test_model import scene, scores
from tests.test_training import evaluate


def test_counts_fall_back_from_the_pair_to_each_name_to_the_shares():
    counts = Counts(torch.tensor([[0, 0, 1, 30], [1, 1, 0, 10]]), names=2, predicates=2)
    found = counts.probabilities(torch.tensor([-1, 0, 1, 0]), torch.tensor([-1, -1, -1, 1]))
    alone = (30 + 10 * 0.75) / 40
    both = (alone**2 / 0.75) / (alone**2 / 0.75 + (1 - alone) ** 2 / 0.25)
    assert found[:, 0].tolist() == pytest.approx([0.75, alone, 7.5 / 20, (30 + 10 * both) / 40])


def test_without_balance_a_pair_s_scores_sum_to_at_most_one(network):
    table, _ = scores(network, [scene(network, 0, 6)], balance=0)
    totals = torch.stack(list(table.values())).exp().sum(dim=1)
    assert ((totals > 0) & (totals < 1)).all()


def test_a_new_word_lands_on_the_pairs_of_the_seen_word_that_it_resembles(workspace):
    """Held out, "kicking" is given the embedding of "holding", and then that of "above"."""
    network, _ = workspace.train({"train.holdout": ["kicking"], "train.epochs": 60})
    indices, recall = workspace.dataset.annotations.predicates, {}
    for twin in "holding", "above":
        embeddings = workspace.text.predicates.copy()
        embeddings[indices.index("kicking")] = embeddings[indices.index(twin)]
        changed = replace(workspace, text=replace(workspace.text, predicates=embeddings))
        recall[twin] = evaluate(changed, network, novelty=2)["predcls"].model["novel-R@20"]
    assert recall["holding"] > recall["above"] + 50


def test_a_new_word_prefers_the_object_that_it_resembles_but_only_so_far(network):
    names = network.name_vectors(network.names)
    counts = Counts(network.triples, len(names), len(network.predicates))
    rule = NewWords(network, counts, 0 * counts.shares, ["eating"], names[2:3])
    _, as_object = rule.by_name(names)
    log_p = counts.shares.log().expand(len(names), -1)
    odds = rule(log_p, as_object.clone()).exp().logit()[:, 0]
    assert odds.argmax() == 2 and 1 < odds[2] - odds.median() < 2 * NAMES_AT_MOST


def test_a_long_list_weighs_little_and_keeps_its_likeliest_words(network, monkeypatch):
    counts = Counts(network.triples, len(network.names), len(network.predicates))
    embeddings = torch.tensor(random_embeddings([f"word {n:03}" for n in range(800)]))
    embeddings[0] = network.predicates[0]
    vectors = network.predicate_vectors(embeddings)
    rule = partial(NewWords, network, counts, 0 * counts.shares)
    monkeypatch.setattr("ovsgt.decoding.new_words.TOLL", 1)
    together = rule(["word"] * 800, vectors).prior
    alone = torch.cat([rule(["word"], v).prior for v in vectors[:, None]])
    assert alone[0] - rule(["word"], vectors[:1], {"word"}).prior == pytest.approx(UNUSED)
    weights = (together - alone).exp()
    assert weights[0] == pytest.approx((BUDGET / 800) ** 0.5, rel=1e-3)
    assert weights.sum() < BUDGET / 2


def test_however_eager_new_words_are_they_take_only_their_toll(network, monkeypatch):
    monkeypatch.setattr("ovsgt.decoding.new_words.BIAS", 20)
    counts = Counts(network.triples, len(network.names), len(network.predicates))
    words = [f"word {n}" for n in range(10)]
    vectors = network.predicate_vectors(torch.tensor(random_embeddings(words)))
    rule = NewWords(network, counts, 0 * counts.shares, words, vectors)
    subjects, _, objects, times = network.triples.long().T
    as_subject, as_object = rule.by_name(network.name_vectors(network.names))
    p = counts.probabilities(subjects, objects)
    odds = rule(p.log(), as_subject[subjects] + as_object[objects]).exp().logit().amax(dim=1).exp()
    tolls = [
        (p.amax(1) * times)[odds > slack * p.amax(1)].sum() / times.sum() for slack in (1.01, 0.99)
    ]
    assert tolls[0] <= TOLL + 0.002 and tolls[1] >= TOLL - 0.002


def test_a_new_twin_of_a_seen_word_scores_nearly_as_well_as_that_word(network):
    boxes, features, labels = scene(network, 0, 6)
    batch, common = batch_of([boxes], features, k=3), int(network.frequencies.argmax())
    network = deepcopy(network)
    network.frequencies *= 100  # A blend leans only lightly on a word seen a few times.
    words, embeddings = [network.card.predicates[common], "twin"], network.predicates[[common]]
    scorer = PredicateScorer(network, words, embeddings, DecodingParams())
    edges = EdgeScores(scorer, batch, network.name_vectors(network.names), torch.tensor(labels))
    table = edges.of(torch.arange(len(batch.subjects))).detach()
    word, twin = table[table[:, 0].argmax()].exp()
    assert word / 2 < twin < word


def test_a_detection_that_repeats_a_better_one_is_no_node():
    boxes = np.array([[0, 0, 9, 9], [0, 0, 9, 7], [20, 20, 29, 29], [0, 0, 9, 3]])
    assert distinct(boxes, 0.75).tolist() == [True, False, True, True]
    assert distinct(boxes, 1).all()


def names_of(network, offered=None):
    return Names.of(network, [], network.names[:0], offered or network.card.names)


@torch.no_grad()
def test_detected_objects_are_few_best_first_and_never_doubled(workspace, network):
    nodes = workspace.dataset.nodes(workspace.dataset.detected(np.array([0])))
    classes, params = np.full(len(nodes.boxes), -1), DecodingParams(max_objects=15, vote_iou=1)
    objects = detected_objects(network, nodes, classes, names_of(network), params)
    boxes, labels, batch = objects.nodes.boxes, objects.labels.numpy(), objects.batch
    assert len(np.unique(boxes, axis=0)) < len(boxes) == 15
    assert objects.scores.equal(objects.scores.sort(descending=True).values)
    assert (
        np.triu(iou(boxes[:, None], boxes) * (labels[:, None] == labels), 1).max()
        <= DecodingParams().same_name_iou
    )
    assert (boxes[batch.subjects] != boxes[batch.objects]).any(axis=1).all()


def test_a_model_never_evaluated_decodes_by_the_defaults_but_for_balance():
    defaults = settings()["evaluate"] | {"balance": 0, "sgcls_factor": 1, "sgdet_factor": 1}
    del defaults["export"]
    assert DecodingParams(**defaults) == DecodingParams()


def displayed(network, monkeypatch, *detections, offered=None, params=None):
    """Each detection is a box, the source's confidence, and the namer's beliefs."""
    boxes, confidence, named = zip(*detections, strict=True)
    names = network.card.names
    beliefs = torch.tensor([[known.get(name, 0.001) for name in names] for known in named])
    monkeypatch.setattr(network, "name", lambda *_, **__: beliefs)
    nodes = Nodes.join(
        network.card.graph,
        offsets=np.array([0, len(boxes)]),
        sizes=np.array([[100, 100]]),
        boxes=np.float32(boxes),
        confidence=np.float32(confidence),
        has_features=np.array([True]),
        features=np.zeros((len(boxes), 0), np.uint8),
    )
    classes = np.full(len(boxes), names.index("person"))
    params = params or DecodingParams().for_display()
    found = detected_objects(network, nodes, classes, names_of(network, offered), params)
    return [(names[n], b) for n, b in zip(found.labels, found.nodes.boxes.tolist(), strict=True)]


def test_the_boxes_around_an_object_vote_on_its_corners_name_by_name(network, monkeypatch):
    cup, ball = displayed(
        network,
        monkeypatch,
        ([0, 0, 50, 60], 0.5, {"cup": 0.6, "ball": 0.1}),
        ([0, 0, 50, 99], 0.5, {"cup": 0.3, "ball": 0.5}),
        ([0, 0, 9, 9], 0.5, {"cup": 0.2}),  # It overlaps too little to have a say.
        params=DecodingParams(max_objects=2),
    )
    assert cup == ("cup", pytest.approx([0, 0, 50, 73]))
    assert ball == ("ball", pytest.approx([0, 0, 50, 92.5]))


def test_boxes_agree_on_the_names_that_promise_the_most_relations():
    """Box 0's second name relates to box 1's second. Box 2 has no edge, and box 3 a given name."""
    chances = torch.tensor([[0.55, 0.45], [0.5, 0.5], [0.6, 0.4], [1, 0]])
    subjects, objects = torch.tensor([[0, 1, 7], [2, 3, 3]])
    assert agree(chances, subjects, objects, torch.tensor([0.1, 0.9, 1])).tolist() == [1, 1, 0, 0]
    assert agree(chances, subjects, objects, torch.tensor([0.9, 0.1, 1])).tolist() == [0, 0, 0, 0]


@torch.no_grad()
def test_given_boxes_that_are_named_together_get_more_names_right(workspace, network, monkeypatch):
    """The namer slightly prefers a wrong name, and the relations tell the right one."""
    dataset, names = workspace.dataset, names_of(network)
    nodes, true = dataset.nodes(images := np.arange(21)), dataset.true_labels(images)
    rows, beliefs = np.arange(len(true)), torch.zeros(len(true), len(network.names))
    wrong = (true + np.random.default_rng(0).integers(1, beliefs.shape[1], len(true))) % len(
        network.names
    )
    beliefs[rows, true], beliefs[rows, wrong] = 0.49, 0.51
    monkeypatch.setattr(network, "name", lambda *_: beliefs)
    labels = np.where(rows % 3 == 0, true, -1)

    def named(predicates, **params):
        scorer = PredicateScorer(
            network, predicates, network.predicates[:0], DecodingParams(**params)
        )
        return Decoder(scorer).given(nodes, labels, names)

    alone, together = (named(network.card.predicates, related_names=on) for on in (False, True))
    assert alone.labels.tolist() == np.where(labels < 0, wrong, true).tolist()
    right = together.labels.numpy() == true
    assert right[labels >= 0].all() and right[labels < 0].mean() > 0.3
    expected = np.where(labels >= 0, 1, np.where(right, 0.49, 0.51))
    np.testing.assert_allclose(together.scores, expected, rtol=1e-6)
    assert named(network.card.predicates[:1]).labels.equal(together.labels)


def test_each_task_has_its_own_balance_and_the_display_none():
    params = DecodingParams(balance=0.5, sgcls_factor=3, sgdet_factor=2)
    assert [params.for_task(task).balance for task in ("predcls", "sgcls", "sgdet")] == [
        0.5,
        1.5,
        1,
    ]
    assert params.for_display().for_task("sgcls").balance == 0


def test_the_display_has_each_thing_once_under_a_name_that_it_is_sure_of(network, monkeypatch):
    assert displayed(
        network,
        monkeypatch,
        ([0, 0, 50, 99], 0.99, {"cup": 0.4, "ball": 0.3}),  # A sure person whom the namer doubts,
        ([0, 0, 50, 95], 0.1, {"kite": 0.7}),  # the same box again,
        ([0, 0, 50, 30], 0.1, {"person": 0.7}),  # a piece of it,
        ([60, 0, 99, 99], 0.9, {"tree": 0.95}),  # a tree that the namer knows better,
        ([0, 0, 9, 9], 0.1, {"ball": 0.1}),  # and a stray.
    ) == [("person", [0, 0, 50, 99]), ("tree", [60, 0, 99, 99])]


def test_the_display_keeps_a_second_rider_behind_the_first(network, monkeypatch):
    riders = [([0, 0, 50, 99], 0.99, {"person": 0.9}), ([9, 9, 50, 90], 0.9, {"person": 0.9})]
    assert displayed(network, monkeypatch, *riders) == [("person", box) for box, *_ in riders]
