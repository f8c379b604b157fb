"""How near words are in meaning, by the shipped model's embeddings. Known words need no torch."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors import safe_open

SHIPPED = Path(__file__).parents[1] / "pretrained"

Kind = Literal["names", "predicates"]


def vectors(kind: Kind, words: Sequence[str]) -> np.ndarray:
    """Centred unit vectors [n, T]. Only a word that the model was not trained on loads it."""
    trained = json.loads((SHIPPED / "model.json").read_bytes())[kind]
    with safe_open(SHIPPED / "model.safetensors", "np") as file:
        table, centre = file.get_tensor(kind), file.get_tensor("centres")[int(kind == "predicates")]
    known = dict(zip(trained, table, strict=True))
    if new := [word for word in dict.fromkeys(words) if word not in known]:
        from ovsgt.prediction.model import load

        known |= zip(new, getattr(load().vocabulary, f"embed_{kind}")(new).numpy(), strict=True)
    centred = np.array([known[word] for word in words], np.float32) - centre
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)
