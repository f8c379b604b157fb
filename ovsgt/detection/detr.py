"""A frozen DETR-family detector (§3.3.1, step 1)."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from ovsgt.core import words
from ovsgt.runtime import hub
from ovsgt.runtime.backbone import Backbone, Output, Resizer
from ovsgt.runtime.device import DTYPES, autocast

STRIDE = 32
MAX_QUERIES = 100


class Detr(Backbone):
    model_types = "detr", "conditional_detr", "deformable_detr", "rt_detr", "rt_detr_v2"

    @cached_property
    def resize(self) -> Resizer:
        size = self.processor.size  # RT-DETR's is a fixed square.
        return Resizer(
            self.params.short_side, STRIDE, (size.width, size.height) if size.width else None
        )

    def load(self) -> Any:
        model = load_detector(self.params.model)
        _fold_batch_norms(model.eval().requires_grad_(False))
        if self.params.precision != "fp32":
            _lower_precision(model, DTYPES[self.params.precision])
        return model.to(memory_format=torch.channels_last)

    def forward(self, values: Tensor) -> Output:
        """What `best_queries` gives, then the ResNet's last two maps [B, C, h, w]."""
        maps: list[Tensor] = []
        with self.model.model.backbone.register_forward_hook(
            lambda _module, _inputs, levels: maps.extend(level[0] for level in levels[-2:])
        ):
            output = self.model(pixel_values=values)
        return *best_queries(output, self.config.num_labels), maps[0], maps[-1]


def class_names(config: Any) -> list[str]:
    return [words.normalise(config.id2label[c]) for c in range(config.num_labels)]


def load_detector(name: str, **options: Any) -> Any:
    """The model, with its box heads in fp32 under any autocast: bf16 moves boxes."""
    from transformers import AutoModelForObjectDetection

    model = hub.load_pretrained(AutoModelForObjectDetection, name, **options)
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
