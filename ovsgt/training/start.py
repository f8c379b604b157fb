"""Starting from a trained model, for a data set too small to learn from alone."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import torch

from ovsgt.core.errors import InputError, some
from ovsgt.model.card import Card
from ovsgt.model.folder import load_network
from ovsgt.model.network import Network

UNTRAINED = "presets/untrained"


def starting_network(init: str, held_out: Collection[str]) -> Network | None:
    """The model that `train.init` names. It must never have learnt a held-out predicate."""
    if init == UNTRAINED:
        return None
    start = load_network(Path(init), torch.device("cpu"))
    if known := sorted(set(held_out) & _learnt(start.card)):
        raise InputError(
            f"param train.holdout: {init} was trained on {some(known)}, so that is not held out; "
            f"hold out other predicates, or set train.init={UNTRAINED}"
        )
    return start


def start_from(network: Network, init: str) -> None:
    """Copy the graph transformer. It reads words through their embeddings, so any will do."""
    if start := starting_network(init, network.card.held_out):
        ours = _commitments(network.card)
        for name, value in _commitments(start.card).items():
            if ours[name] != value:
                raise InputError(
                    f"param train.init: {init} needs {name} to be {value}; set that too"
                )
        network.transformer.load_state_dict(start.transformer.state_dict())
        inherited = sorted(_learnt(start.card) - set(network.card.predicates))
        network.card = replace(network.card, inherited=tuple(inherited))


def _learnt(card: Card) -> set[str]:
    return {*card.predicates, *card.inherited}


def _commitments(card: Card) -> dict[str, object]:
    """The params that give the transformer's weights their shape and meaning."""
    encoders = (f"{encoder.kind} with weights {encoder.revision}" for encoder in card.encoders)
    return {f"model.{name}": v for name, v in vars(card.model).items() if name != "dropout"} | {
        "graph.eigenvectors": card.graph.eigenvectors,
        "text.model": f"the one with weights {card.text.revision}",
        "encode.encoders": ", ".join(encoders),
    }
