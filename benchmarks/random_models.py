"""The default frozen models with random weights: the real work, with nothing to download."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers as hf

from benchmarks.generate import CLASSES
from ovsgt.data import seen
from ovsgt.model.folder import load_network, save_network
from ovsgt.runtime import hub

DETR, DINOV2 = "facebook/detr-resnet-50", "facebook/dinov2-small"
SIGLIP = "google/siglip-base-patch16-224"


def _detr() -> tuple[Any, Any]:
    """Its queries and boxes are spread out. Else all would find one box, and leave no graph."""
    model = hf.DetrForObjectDetection(hf.DetrConfig(num_labels=CLASSES))
    model.model.query_position_embeddings.weight.data.normal_(std=10)
    for layer in model.model.decoder.layers:
        for weight in layer.encoder_attn.parameters():
            weight.data *= 5
    for layer in model.bbox_predictor.layers:
        torch.nn.init.kaiming_normal_(layer.weight)
    return model, hf.DetrImageProcessor()


def _dinov2() -> tuple[Any, Any]:
    config = hf.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    return hf.Dinov2Model(config), hf.BitImageProcessor()


def _siglip() -> tuple[Any, Any]:
    """Only the image tower is timed, so the text tower is a stub."""
    text = {"num_hidden_layers": 1, "vocab_size": 8, "bos_token_id": 0, "eos_token_id": 2}
    return hf.SiglipModel(hf.SiglipConfig(text_config=text)), hf.SiglipImageProcessor()


def write(root: Path) -> dict[str, str]:
    """The folder of each, by the name of the model that it stands for."""
    hf.logging.disable_progress_bar()
    folders = {}
    for name, make in {DETR: _detr, DINOV2: _dinov2, SIGLIP: _siglip}.items():
        torch.manual_seed(0)
        folders[name] = str(root / Path(name).name)
        for part in make():
            part.save_pretrained(folders[name])
    return folders


def rest_on(folders: dict[str, str], model: Path, out: Path) -> Path:
    """Copy a trained model, with these frozen models in place of its own."""
    network = load_network(model, torch.device("cpu"))

    def moved(part: Any) -> Any:
        return replace(part, model=folders[part.model], revision=hub.revision(folders[part.model]))

    card = network.card
    network.card = replace(
        card,
        detector=card.detector and moved(card.detector),
        box_head=card.box_head and moved(card.box_head),
        encoders=list(map(moved, card.encoders)),
    )
    save_network(network, seen.read(model), out)
    return out
