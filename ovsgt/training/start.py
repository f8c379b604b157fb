"""Starting from a trained model, for a data set too small to learn from alone."""

from pathlib import Path

from ovsgt.core.errors import InputError
from ovsgt.model.network import Card, Network

UNTRAINED = "presets/untrained"


def start_from(network: Network, init: str) -> None:
    """Copy the graph transformer. It reads words through their embeddings, so any will do."""
    if init == UNTRAINED:
        return
    source = Network.load(Path(init), network.device)
    ours = _commitments(network.card)
    for name, value in _commitments(source.card).items():
        if ours[name] != value:
            raise InputError(f"param train.init: {init} needs {name} to be {value}; set that too")
    network.transformer.load_state_dict(source.transformer.state_dict())


def _commitments(card: Card) -> dict[str, object]:
    """The params that give the transformer's weights their shape and meaning."""
    return {f"model.{name}": v for name, v in vars(card.model).items() if name != "dropout"} | {
        "graph.eigenvectors": card.graph.eigenvectors,
        "text.model": f"the one with weights {card.text['revision']}",
        "detector.model": f"the one with weights {card.detector['revision']}",
    }
