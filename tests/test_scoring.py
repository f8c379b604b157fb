"""The count prior, new words, and the choice of objects among detections."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ovsgt.boxes import iou
from ovsgt.graphs.structure import distinct
from ovsgt.inference import SAME_OBJECT_IOU, InferenceParams, detected_objects
from ovsgt.model.counts import Counts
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
    places, recall = workspace.corpus.annotations.predicates, {}
    for twin in "holding", "above":
        embeddings = workspace.text.predicates.copy()
        embeddings[places.index("kicking")] = embeddings[places.index(twin)]
        changed = replace(workspace, text=replace(workspace.text, predicates=embeddings))
        recall[twin] = evaluate(changed, network, novelty=2)["predcls"].model["novel-R@20"]
    assert recall["holding"] > recall["above"] + 50


def test_many_new_words_share_one_budget(network):
    parts, words = scene(network, 0, 4), [f"word {n:03}" for n in range(800)]
    few, many = (
        torch.stack(list(scores(network, [parts], words[:n])[0].values())) for n in (80, 800)
    )
    assert (
        many.logsumexp(1) - few.logsumexp(1)
    ).abs().mean() < 0.5  # Unshared, it would be log 10.


def test_a_detection_that_repeats_a_better_one_is_no_node():
    boxes = np.array([[0, 0, 9, 9], [0, 0, 9, 7], [20, 20, 29, 29], [0, 0, 9, 3]])
    assert distinct(boxes, 0.75).tolist() == [True, False, True, True]
    assert distinct(boxes, 1).all()


@torch.no_grad()
def test_detected_objects_are_few_best_first_and_never_doubled(workspace, network):
    nodes = workspace.corpus.nodes(workspace.corpus.detected(np.array([0])))
    objects = detected_objects(network, nodes, InferenceParams(max_objects=15))
    boxes, labels, batch = objects.nodes.boxes, objects.labels.numpy(), objects.batch
    assert len(np.unique(boxes, axis=0)) < len(boxes) == 15
    assert objects.scores.equal(objects.scores.sort(descending=True).values)
    assert (
        np.triu(iou(boxes[:, None], boxes) * (labels[:, None] == labels), 1).max()
        <= SAME_OBJECT_IOU
    )
    assert (boxes[batch.subjects] != boxes[batch.objects]).any(axis=1).all()


def test_prediction_scores_as_evaluate_does_but_for_balance():
    defaults = {name: settings()["evaluate"][name] for name in vars(InferenceParams())}
    assert vars(InferenceParams()) == defaults | {"balance": 0}
