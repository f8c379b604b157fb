"""A namer that runs share."""

import pytest

from ovsgt.runtime.cache import Cache
from ovsgt.training.reuse import Namers
from tests.helpers import same_weights

BRIEF = {"train.epochs": 1, "naming.epochs": 1, "naming.min_steps": 0}


@pytest.mark.parametrize(
    ("change", "data", "reused"),
    [
        ({"loss.triplet": 0, "train.epochs": 2}, "a", True),
        ({"train.holdout": ["under"]}, "a", True),
        ({"train.seed": 1}, "a", False),
        ({"train.learning_rate": 0.01}, "a", False),  # The context learns at this rate.
        ({"naming.dropout": 0.1}, "a", False),
        ({"model.centre_text": False}, "a", False),
        ({}, "b", False),
    ],
)
def test_a_stored_namer_is_taken_only_where_training_would_give_it_again(
    workspace, tmp_path, capsys, change, data, reused
):
    workspace.train(BRIEF, namers=Namers(Cache(tmp_path), "a"))
    network, _ = workspace.train(BRIEF | change, namers=Namers(Cache(tmp_path), data))
    assert ("Took the namer" in capsys.readouterr().out) == reused
    if reused:
        assert same_weights(network, workspace.train(BRIEF | change)[0])
