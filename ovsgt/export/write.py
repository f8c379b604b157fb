"""Writing the folder of `ovsgt export`."""

import logging
import shutil
import warnings
from pathlib import Path
from typing import Any

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from PIL import Image
from torch import nn
from torch.export import Dim

from ovsgt.core.errors import InputError
from ovsgt.export.modules import Find, Relate
from ovsgt.export.operators import OPSET, TRANSLATIONS
from ovsgt.prediction.model import Model
from ovsgt.prediction.request import Request
from ovsgt.runtime import files
from ovsgt.runtime.backbone import LONGEST_SIDE

RECIPE = Path(__file__).with_name("recipe.py")
EXAMPLE_SIZE, EXAMPLE_BOXES = (420, 280), 7


def _save(
    module: nn.Module, example: dict[str, Any], shapes: Any, path: Path, **names: Any
) -> None:
    module(**example)  # What depends on the vocabulary alone is computed now, and not traced.
    for library in "torch.onnx", "onnxscript", "onnx_ir":
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # They are for the authors of torch.
        program = torch.onnx.export(
            module.eval(),
            kwargs=example,
            dynamic_shapes=shapes,
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            verbose=False,
            **names,
        )
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # Stack traces, with the user's own paths.
    program.save(path, external_data=True)


@torch.no_grad()
def export(model: Model, request: Request, folder: Path) -> None:
    """The model must be on the CPU, in fp32."""
    if not model.card.knows_photos:
        raise InputError(
            f"{model.folder} was trained without photos; export one that has seen some"
        )
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: not empty; name a new folder")
    find, size = Find(model, request), torch.tensor(EXAMPLE_SIZE).float()
    photo = Image.effect_mandelbrot(EXAMPLE_SIZE, (-2, -1, 1, 1), 50).convert("RGB")
    pixels = [backbone.resize(photo) for backbone in find.backbones]
    outputs = find.outputs(pixels)
    maps = [part.float() for backbone in find.read for part in outputs[backbone]]
    relate = Relate(model, request, {backbone: len(outputs[backbone]) for backbone in find.read})
    boxes = (torch.rand(EXAMPLE_BOXES, 2, 2).sort(dim=1).values * size).flatten(1)
    labels = torch.zeros(EXAMPLE_BOXES, dtype=torch.long)

    def numbered(name: str, tensors: list[torch.Tensor]) -> list[str]:
        return [f"{name}{n}" for n in range(len(tensors))]

    rows, sides = {0: Dim.DYNAMIC}, {0: Dim.AUTO, 1: Dim.AUTO}
    with files.atomic(folder) as partial:
        partial.mkdir()
        _save(
            find,
            {"size": size, "pixels": pixels},
            {"size": None, "pixels": [sides] * len(pixels)},
            partial / "find.onnx",
            input_names=["size", *numbered("pixels", pixels)],
            output_names=["boxes", "labels", "scores", *numbered("map", maps)],
        )
        grids = [{1: Dim.AUTO, 2: Dim.AUTO} if part.dim() == 3 else None for part in maps]
        _save(
            relate,
            {"size": size, "boxes": boxes, "labels": labels, "maps": maps},
            {"size": None, "boxes": rows, "labels": rows, "maps": grids},
            partial / "relate.onnx",
            input_names=["size", "boxes", "labels", *numbered("map", maps)],
            output_names=["chances"],
        )
        card = {
            "names": [find.names.words[label] for label in relate.labels.tolist()],
            "predicates": relate.scorer.predicates,
            "min_score": find.params.min_score,
            "longest_side": LONGEST_SIDE,
            "pixels": [vars(backbone.resize) for backbone in find.backbones],
        }
        files.write_json(partial / "export.json", card)
        shutil.copyfile(RECIPE, partial / "predict.py")
