"""The folder that holds a trained model. `docs/model-folder.md` describes it."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from ovsgt.core.errors import InputError
from ovsgt.core.params import parse
from ovsgt.data import seen
from ovsgt.model.card import Card
from ovsgt.model.network import Network
from ovsgt.runtime import files, hub
from ovsgt.runtime.hub import Pretrained

FORMAT_VERSION = 8
CARD, WEIGHTS, PRETRAINED = "model.json", "model.safetensors", "pretrained"
_DAMAGE = OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, SafetensorError


def save_network(
    network: Network, trained_on: np.ndarray, folder: Path, half: bool = False
) -> None:
    """`trained_on` holds the marks of all images that any of its weights were trained on.

    With `half`, the matrices are stored in fp16.
    """
    with files.atomic(folder) as partial:
        card = {"format_version": FORMAT_VERSION} | dataclasses.asdict(network.card)
        files.write_json(partial / CARD, card)
        weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
        matrices = {n: w for n, w in weights.items() if w.is_floating_point() and w.dim() > 1}
        halves = {name: matrix.half() for name, matrix in matrices.items() if half}
        (partial / WEIGHTS).write_bytes(save(weights | halves))
        seen.write(partial, trained_on)
        files.write_text(partial / PRETRAINED / "README", "Frozen models that the Hub lacks.\n")
        for part in network.card.pretrained:
            copy = partial / PRETRAINED / part.revision
            if not copy.exists() and (paths := hub.files(part.model)):
                copy.mkdir()
                for path in [*paths, *Path(part.model).glob(seen.FILE)]:
                    shutil.copyfile(path, copy / path.name)


def locate(folder: Path, card: Card, part: Pretrained) -> str:
    """The model folder's own copy of a frozen model, or else its name."""
    copies = [folder / PRETRAINED / part.revision]
    if card.detector and part.revision == card.detector.revision:
        copies.append(folder / "detector")  # Where versions 1 and 2 have it.
    return str(next(filter(Path.is_dir, copies), part.model))


def load_network(folder: Path, device: torch.device) -> Network:
    try:
        card = json.loads((folder / CARD).read_bytes())
        version = card.pop("format_version")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{folder}: model format version {version} is newer than this release reads "
                f"({FORMAT_VERSION}); upgrade ovsgt"
            )
        weights = load_file(folder / WEIGHTS)
        _migrate(card, weights, version)
        network = Network(parse(Card, card, str(folder / CARD)))
        network.load_state_dict(weights)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{folder}: not a whole model ({str(error).splitlines()[0]}); "
            f"give a folder with the {CARD} and {WEIGHTS} that `train` wrote"
        ) from None
    return network.to(device).eval()


def _migrate(card: dict[str, Any], weights: dict[str, torch.Tensor], version: int) -> None:
    if version < 2:  # It held two statistics that nothing reads.
        del weights["profile_mean"], weights["profile_covariance"]
    if version < 3:  # Its detector was its one encoder too.
        card["detector"]["kind"] = "detr"
        encoder = dict(card["detector"])
        classes = {"kind": "fractions", "width": len(encoder.pop("classes"))}
        card["encoders"] = [encoder | {"storage": [{"kind": "halves", "width": 2048}, classes]}]
    if version < 4:  # Its namer was linear, and needed no calibration.
        card |= {"namer_width": 0, "text_columns": None}
        for part in "weight", "bias":
            weights[f"namer.appearance.names.{part}"] = weights.pop(f"namer.appearance.{part}")
            weights[f"namer.appearance.objectness.{part}"] = weights.pop(f"namer.objectness.{part}")
        features = weights["namer.appearance.names.weight"].shape[1]
        weights |= {
            "namer.appearance.mean": torch.zeros(features),
            "namer.appearance.spread": torch.ones(features),
            "namer.appearance.text": torch.zeros(1),
            "namer.calibration": torch.tensor([1.0, 1, 0, 1, 0]),
        }
    if version < 6:  # Its words were always centred on their own mean.
        weights["centres"] = torch.stack([weights[k].mean(dim=0) for k in ("names", "predicates")])
