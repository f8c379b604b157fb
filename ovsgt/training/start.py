"""Starting from a trained model, for a data set too small to learn from alone."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from ovsgt.core.errors import InputError, some
from ovsgt.graphs.structure import GraphParams
from ovsgt.model.card import Card, KeptCard
from ovsgt.model.folder import load_network
from ovsgt.model.network import Network
from ovsgt.model.transformer import ModelParams
from ovsgt.runtime.hub import Pretrained

UNTRAINED = "presets/untrained"


@dataclass(frozen=True)
class Commitments:
    """All that gives the graph transformer's weights their shape and meaning, encoders aside."""

    model: ModelParams
    graph: GraphParams
    text: Pretrained

    @staticmethod
    def of(card: Card) -> Commitments:
        return Commitments(card.model, card.graph, card.text)

    def by_param(self) -> dict[str, tuple[object, object]]:
        """What must be equal, and how params.yaml spells it."""
        plain = {f"model.{name}": v for name, v in vars(self.model).items() if name != "dropout"}
        plain["graph.eigenvectors"] = self.graph.eigenvectors
        return {name: (value, json.dumps(value)) for name, value in plain.items()} | {
            "text.model": (self.text.revision, self.text.model)
        }


def starting_network(init: str, ours: Commitments, held_out: Collection[str]) -> Network:
    """The model that `train.init` names. It must fit, and never have learnt a held-out word."""
    start, wanted = load_network(Path(init), torch.device("cpu")), ours.by_param()
    for name, (value, spelling) in Commitments.of(start.card).by_param().items():
        if wanted[name][0] != value:
            raise InputError(
                f"param train.init: {init} needs {name} to be {spelling}, as when it was trained; "
                "set that too"
            )
    if known := sorted(set(held_out) & _learnt(start.card)):
        raise InputError(
            f"param train.holdout: {init} was trained on {some(known)}, so that is not held out; "
            f"hold out other predicates, or set train.init={UNTRAINED}"
        )
    return start


def start_from(network: Network, init: str) -> None:
    """Copy the graph transformer. It reads words through their embeddings, so any will do.

    Under other encoders, it learns anew how to read their vectors.
    """
    if init != UNTRAINED:
        start = starting_network(init, Commitments.of(network.card), network.card.held_out)
        weights = start.transformer.state_dict()
        if _encoders(start.card) != _encoders(network.card):
            weights["visual.weight"] = network.transformer.visual.weight
        network.transformer.load_state_dict(weights)
        if start.card.text.predicate_prompts == network.card.text.predicate_prompts:
            network.centres.copy_(start.centres)
        inherited = sorted(_learnt(start.card) - set(network.card.predicates))
        network.card = replace(network.card, inherited=tuple(inherited))


def with_kept_words(network: Network, init: str) -> Network:
    """A tuned network, with the words that only its start knew.

    They took no part in the tuning, which would have taught that they never hold.
    """
    if init == UNTRAINED:
        return network
    start = load_network(Path(init), network.device)
    card, predicates = _kept_predicates(network, start)
    card, namer = _kept_names(card, start)
    (whole := Network(card)).load_state_dict(network.state_dict() | predicates | namer)
    return whole.to(network.device).eval()


def _kept_predicates(network: Network, start: Network) -> tuple[Card, dict[str, Tensor]]:
    """Each keeps the share of the relations that it had."""
    card, ours = network.card, network.state_dict()
    if start.card.text.predicate_prompts != card.text.predicate_prompts:
        return card, {}
    rows = [n for n, word in enumerate(start.card.predicates) if word not in card.predicates]
    kept = [start.card.predicates[n] for n in rows]
    inherited = tuple(word for word in card.inherited if word not in kept)
    card = replace(card, predicates=card.predicates + kept, kept=len(kept), inherited=inherited)
    counts = start.shares * network.frequencies.sum()
    theirs = {"predicates": start.predicates, "tuning": start.tuning, "frequencies": counts}
    return card, {name: torch.cat([ours[name], table[rows]]) for name, table in theirs.items()}


def _kept_names(card: Card, start: Network) -> tuple[Card, dict[str, Tensor]]:
    """The start's namer, or the one that it kept if that adds more names.

    Both models must have seen photos, through an encoder that compares a box with a word.
    """
    theirs = start.card
    if not (card.knows_photos and theirs.knows_photos) or theirs.text_columns is None:
        return card, {}
    places = {feature: n for n, feature in enumerate(card.features)}
    columns = torch.tensor([places.get(f, -1) for f in theirs.features], device=start.device)
    kept = KeptCard(
        names=theirs.names,
        visual_width=len(columns),
        namer_width=theirs.namer_width,
        text_columns=theirs.text_columns,
        context_rounds=theirs.context_rounds,
    )
    weights = start.namer.state_dict(prefix="namer.") | {"names": start.names, "columns": columns}
    own, earlier = set(card.names), theirs.kept_namer
    if start.kept and earlier and len({*earlier.names} - own) > len({*kept.names} - own):
        kept, through = earlier, start.kept.columns
        weights = start.kept.state_dict() | {"columns": columns[through].where(through >= 0, -1)}
    if own.issuperset(kept.names) or weights["columns"][kept.text_columns] < 0:
        return card, {}
    return replace(card, kept_namer=kept), {f"kept.{name}": w for name, w in weights.items()}


def _encoders(card: Card) -> list[tuple[str, str]]:
    return [(encoder.kind, encoder.revision) for encoder in card.encoders]


def _learnt(card: Card) -> set[str]:
    return {*card.predicates, *card.inherited}
