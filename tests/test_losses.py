"""Each equation against plain arithmetic on two labelled edges and an unrelated one."""

from dataclasses import replace
from math import exp, log

import pytest
import torch

from ovsgt.core.errors import InputError
from ovsgt.training import losses
from tests.helpers import section

COSINES = [[0.5, 0.4, -0.1], [0.2, 0.3, 0.1], [0.0, -0.2, 0.1]]
TARGETS = [[1, 0, 0], [1, 1, 0], [0, 0, 0]]
OUTCOME = losses.Outcome(
    cosines=torch.tensor(COSINES),
    targets=torch.tensor(TARGETS[:2]).float(),
    relatedness=torch.tensor([2.0, -1.0, 0.5]),
    predicates=torch.tensor([[1, 0], [0.6, 0.8], [0, 1]]),
    frequencies=torch.tensor([99.0, 32.0, 1.0]),
)
PAPER = {"temperature": 0.07, "margin": 0.3, "focal_temperature": 0.1}
PAPER |= {"focal_gamma": 2, "focal_alpha": 0.25, "predicate_weighting": True, "max_weight": 10}


def value(term, outcome=OUTCOME, **changes):
    total, count = term(outcome, section(losses.LossParams, "loss", **PAPER | changes))
    return (total / count).item()


def softmax(row):
    return [exp(s / 0.07) / sum(exp(t / 0.07) for t in row) for s in row]


def sigmoid(x):
    return 1 / (1 + exp(-x))


def test_contrastive_is_equation_9():
    first, second = softmax(COSINES[0]), softmax(COSINES[1])
    expected = -(log(first[0]) + log(second[0]) + log(second[1])) / 3
    assert value(losses.contrastive) == pytest.approx(expected, rel=1e-5)


def test_semantic_is_the_mean_of_equation_10():
    # S has ones on its diagonal, 0.6 and 0.8 beside it, and 0 in its corners.
    rows = map(softmax, COSINES[:2])
    total = sum((0.6 * b) ** 2 + (0.6 * a + 0.8 * c) ** 2 + (0.8 * b) ** 2 for a, b, c in rows)
    assert value(losses.semantic) == pytest.approx(total / 6, rel=1e-5)


def test_triplet_is_equation_11_and_no_true_predicate_is_a_negative():
    assert value(losses.triplet) == pytest.approx((0.2 + 0.2 + 0.1) / 3)


def test_an_edge_of_which_every_predicate_is_true_has_no_triplet_loss():
    assert value(losses.triplet, replace(OUTCOME, targets=torch.ones(2, 3))) == 0


def test_weights_are_equation_13():
    assert losses.predicate_weights(OUTCOME.frequencies, 10).tolist() == pytest.approx(
        [0.99, 3, 10]
    )


@pytest.mark.parametrize("weights", [[0.99, 3, 10], [1, 1, 1]])
def test_focal_is_equation_12(weights):
    total = 0
    for cosines, targets in zip(COSINES, TARGETS, strict=True):
        for s, y, w in zip(cosines, targets, weights, strict=True):
            p = sigmoid(s / 0.1)
            total -= w * (0.25 * (1 - p) ** 2 * log(p) if y else 0.75 * p**2 * log(1 - p))
    found = value(losses.focal, predicate_weighting=weights[1] > 1)
    assert found == pytest.approx(total / 3, rel=1e-5)


def test_relatedness_is_a_cross_entropy_over_the_labelled_count():
    expected = -(log(sigmoid(2)) + log(sigmoid(-1)) + log(1 - sigmoid(0.5))) / 2
    assert value(losses.relatedness) == pytest.approx(expected)


def test_some_weight_must_be_above_zero():
    with pytest.raises(InputError, match=r"every weight of Eq\. 8 is 0"):
        section(losses.LossParams, "loss", contrastive=0, semantic=0, triplet=0, focal=0)
