"""The count prior, new words, and the choice of objects among detections."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ovsgt.core.boxes import iou
from ovsgt.decoding.counts import Counts
from ovsgt.decoding.credit import Fitted
from ovsgt.decoding.decoder import Decoder
from ovsgt.decoding.joint_names import agree
from ovsgt.decoding.names import Names
from ovsgt.decoding.objects import detected_objects
from ovsgt.decoding.params import DecodingParams
from ovsgt.decoding.scores import PredicateScorer
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.structure import distinct
from tests.helpers import settings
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


def test_a_detection_that_repeats_a_better_one_is_no_node():
    boxes = np.array([[0, 0, 9, 9], [0, 0, 9, 7], [20, 20, 29, 29], [0, 0, 9, 3]])
    assert distinct(boxes, 0.75).tolist() == [True, False, True, True]
    assert distinct(boxes, 1).all()


def names_of(network, offered=None):
    return Names.of(network, [], network.names[:0], offered or network.card.names, Fitted())


@torch.no_grad()
def test_detected_objects_are_few_best_first_and_never_doubled(workspace, network):
    nodes = workspace.dataset.nodes(workspace.dataset.detected(np.array([0])))
    classes, params = np.full(len(nodes.boxes), -1), DecodingParams(max_objects=15, vote_iou=1)
    objects = detected_objects(nodes, classes, names_of(network), params)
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
    monkeypatch.setattr(network, "name", lambda *_: beliefs)
    monkeypatch.setattr(Names, "beliefs", lambda *_: beliefs)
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
    found = detected_objects(nodes, classes, names_of(network, offered), params)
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


def test_two_objects_that_the_vote_brings_together_are_shown_as_one(network, monkeypatch):
    (shown,) = displayed(
        network,
        monkeypatch,
        ([0, 0, 50, 50], 0.5, {"cup": 0.9, "ball": 0.8}),
        ([0, 0, 50, 99], 0.5, {"ball": 0.4}),
    )
    assert shown == ("cup", pytest.approx([0, 0, 50, 50]))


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
