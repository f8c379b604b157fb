"""A frozen DETR-family detector (§3.3.1, step 1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from ovsgt.core import words
from ovsgt.core.errors import InputError
from ovsgt.core.params import params
from ovsgt.detection.features import describe
from ovsgt.runtime import hub
from ovsgt.runtime.device import DTYPES, Precision, autocast, resolve

FAMILY = ("detr", "conditional_detr", "deformable_detr", "rt_detr", "rt_detr_v2")
STRIDE = 32
MAX_QUERIES = 100
LONGEST_SIDE = 1333 / 800  # As a multiple of the short side, as in DETR.


@params
class DetectorParams:
    model: str
    short_side: Annotated[int, Field(ge=STRIDE, le=2048)]
    precision: Precision


@dataclass(frozen=True)
class Sighting:
    """What the detector saw in one photo: its Q best queries, and G boxes that it was given."""

    boxes: np.ndarray  # [Q, 4] in pixels, the most confident first
    scores: np.ndarray  # [Q]
    classes: np.ndarray  # [Q] in the detector's own vocabulary
    features: np.ndarray  # [Q, bytes]
    given_features: np.ndarray  # [G, bytes]


@dataclass(frozen=True)
class Resizer:
    """Photo → pixels. Sides are multiples of the stride, so that many photos share a shape."""

    short_side: int
    fixed: tuple[int, int] | None  # RT-DETR accepts one size only.

    def size(self, width: int, height: int) -> tuple[int, int]:
        scale = self.short_side * min(1 / min(width, height), LONGEST_SIDE / max(width, height))
        columns, rows = (max(round(side * scale / STRIDE), 1) for side in (width, height))
        return self.fixed or (columns * STRIDE, rows * STRIDE)

    def __call__(self, photo: Image.Image) -> Tensor:
        """[H, W, 3] bytes."""
        resized = photo.resize(self.size(*photo.size), Image.Resampling.BILINEAR, reducing_gap=3)
        return torch.from_numpy(np.array(resized))


class Preprocessor:
    """What the model's own processor does, with `Resizer`'s sizes."""

    def __init__(self, params: DetectorParams, device: torch.device) -> None:
        from transformers import AutoImageProcessor

        self.processor = processor = hub.load_pretrained(AutoImageProcessor, params.model)
        size = processor.size
        self.resize = Resizer(params.short_side, (size.width, size.height) if size.width else None)
        self.mean, self.std = torch.tensor(
            [processor.image_mean, processor.image_std] if processor.do_normalize else [[0], [1]],
            device=device,
        )

    def normalise(self, pixels: Tensor) -> Tensor:
        """Bytes [B, H, W, 3] → the model's input [B, 3, H, W]."""
        return ((pixels / 255 - self.mean) / self.std).permute(0, 3, 1, 2)


def load_detector(name: str, **options: Any) -> Any:
    """The model, with its box heads in fp32 under any autocast: bf16 moves boxes."""
    from transformers import AutoModelForObjectDetection

    model = hub.load_pretrained(AutoModelForObjectDetection, name, use_safetensors=True, **options)
    if model.config.model_type not in FAMILY:
        raise InputError(
            f"detector {name} is a {model.config.model_type}; give one of {', '.join(FAMILY)}"
        )
    for head in filter(_is_box_head, model.modules()):
        head.forward = partial(_in_fp32, head.forward)
    return model


def _is_box_head(module: nn.Module) -> bool:
    return type(module).__name__.endswith("MLPPredictionHead")


def _in_fp32(forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with autocast("fp32", x.device):
        return forward(x.float())


def best_queries(output: Any, classes: int) -> tuple[Tensor, Tensor]:
    """Corners [B, Q, 4] as fractions, and class probabilities [B, Q, C], the surest first."""
    logits = output.logits.float()
    has_no_object = logits.shape[-1] > classes
    probabilities = logits.softmax(-1)[..., :-1] if has_no_object else logits.sigmoid()
    centre, extent = output.pred_boxes.float().chunk(2, dim=-1)
    corners = torch.cat([centre - extent / 2, centre + extent / 2], dim=-1).clamp(0, 1)
    order = probabilities.amax(dim=2, keepdim=True).argsort(dim=1, descending=True, stable=True)
    kept = order[:, :MAX_QUERIES]
    return corners.take_along_dim(kept, dim=1), probabilities.take_along_dim(kept, dim=1)


def _fold_batch_norms(model: nn.Module) -> None:
    """Merge each frozen batch norm into the convolution before it."""
    for parent in list(model.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and "FrozenBatchNorm" in type(norm).__name__:
                state = norm.state_dict()
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight,
                    conv.bias,
                    state["running_mean"],
                    state["running_var"],
                    1e-5,
                    state["weight"],
                    state["bias"],
                )
                setattr(parent, name, nn.Identity())


def _lower_precision(module: nn.Module, dtype: torch.dtype) -> None:
    """Cast weights once rather than at every call."""
    if isinstance(module, nn.Conv2d | nn.Linear):
        module.to(dtype)
    elif not _is_box_head(module):
        for child in module.children():
            _lower_precision(child, dtype)


class Detector:
    def __init__(self, params: DetectorParams, device: torch.device) -> None:
        model, self.preprocess = load_detector(params.model), Preprocessor(params, device)
        self.resize = self.preprocess.resize
        labels = model.config.id2label
        self.classes = [words.normalise(labels[c]) for c in range(model.config.num_labels)]
        self.queries = min(model.config.num_queries, MAX_QUERIES)
        self.revision = hub.revision(params.model)
        self.precision = resolve(params.precision, device)
        self.device = device

        _fold_batch_norms(model.eval().requires_grad_(False))
        if self.precision != "fp32":
            _lower_precision(model, DTYPES[self.precision])
        self.model = model.to(device, memory_format=torch.channels_last)

    def _forward(self, pixels: Tensor) -> tuple[Any, list[Tensor]]:
        """The model's output, and its backbone's maps."""
        maps: list[Tensor] = []
        values = self.preprocess.normalise(pixels.to(self.device, non_blocking=True))
        hook = self.model.model.backbone.register_forward_hook(
            lambda _module, _inputs, levels: maps.extend(level[0] for level in levels[-2:])
        )
        with hook, autocast(self.precision, self.device):
            return self.model(pixel_values=values), maps

    @torch.inference_mode()
    def __call__(
        self, pixels: Tensor, sizes: np.ndarray, given: Sequence[np.ndarray]
    ) -> list[Sighting]:
        """Detect in resized photos [B, H, W, 3]; padding them to one shape would move the boxes.

        `sizes` [B, 2] are the original sizes, in whose pixels the `given` boxes [G, 4] lie.
        """
        output, maps = self._forward(pixels)
        corners, probabilities = best_queries(output, len(self.classes))
        sightings = []
        for b, size in enumerate(np.tile(sizes, 2).astype(np.float32)):
            found, (best, classes) = corners[b], probabilities[b].max(dim=1)
            boxes = torch.cat([found, torch.from_numpy(given[b] / size).to(found)])
            rows = describe(boxes, [level[b] for level in maps], found, probabilities[b])
            features = rows.cpu().numpy()
            sightings.append(
                Sighting(
                    boxes=found.cpu().numpy() * size,
                    scores=best.cpu().numpy(),
                    classes=classes.cpu().numpy().astype(np.int16),
                    features=features[: self.queries],
                    given_features=features[self.queries :],
                )
            )
        return sightings
