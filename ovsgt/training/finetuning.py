"""Fine-tune a DETR-family detector on a data set's boxes, with transformers' own loss."""

import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ovsgt.core import ragged, words
from ovsgt.core.errors import InputError
from ovsgt.core.params import Share, params
from ovsgt.core.scenes import TRAIN, VALIDATION, Annotations
from ovsgt.data import seen
from ovsgt.data.photos import read_photo
from ovsgt.detection.detr import Detr, best_queries, class_names, load_detector
from ovsgt.evaluation.ceilings import reachable
from ovsgt.evaluation.metrics import image_weights
from ovsgt.runtime import files
from ovsgt.runtime.backbone import BackboneParams
from ovsgt.runtime.device import autocast, resolve
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.loop import Examples, Fit, LoopParams, Objective, fit

MAX_VALIDATION_PHOTOS = 1000
NEW_CLASS_CHANCE = 0.01  # Of a sigmoid at the start, as in the focal loss's paper.
NOT_FINITE = re.compile("boxes1 must be in|invalid numeric entries|cost matrix is infeasible")


@params
class FinetuneParams(LoopParams, BackboneParams):
    backbone_rate: Share
    flip: Share


class PhotoExamples(Examples):
    def __init__(
        self,
        data: Annotations,
        root: Path,
        detr: Detr,
        params: FinetuneParams,
        dist: Distributed,
    ) -> None:
        super().__init__(_photos(data, TRAIN), params, dist)
        self.data, self.root, self.resize, self.flip = data, root, detr.resize, params.flip
        self.names = np.unique(data.take(self.images).labels)

    def pixels(self, image: int) -> Tensor:
        return self.resize(read_photo(self.root / self.data.photos[image]))

    def example(self, images: np.ndarray, random: np.random.Generator) -> tuple[Tensor, ...]:
        """Padded pixels [B, H, W, 3], their mask [B, H, W], and N boxes' photos, names and boxes.

        A box is a centre and an extent, as fractions of the photo.
        """
        photos, scenes = [self.pixels(image) for image in images], self.data.take(images)
        flipped, owners = random.random(len(images)) < self.flip, ragged.owners(scenes.box_offsets)
        height, width = np.max([(0, 0), *(photo.shape[:2] for photo in photos)], axis=0)
        pixels = torch.zeros(len(images), height, width, 3, dtype=torch.uint8)
        mask = torch.zeros(len(images), height, width, dtype=torch.bool)
        for n, photo in enumerate(photos):
            pixels[n, : len(photo), : photo.shape[1]] = photo.flip(1) if flipped[n] else photo
            mask[n, : len(photo), : photo.shape[1]] = True

        low, high = np.split(scenes.boxes / np.tile(scenes.sizes[owners], 2), 2, axis=1)
        cxcywh = np.hstack([(low + high) / 2, (high - low).clip(min=1e-3)]).astype(np.float32)
        cxcywh[flipped[owners], 0] = 1 - cxcywh[flipped[owners], 0]
        labels = np.searchsorted(self.names, scenes.labels)
        return pixels, mask, *map(torch.from_numpy, (owners, labels, cxcywh))


class DetectionObjective(Objective):
    def __init__(self, model: Any, detr: Detr, backbone_rate: float) -> None:
        super().__init__()
        self.model, self.detr, self.backbone_rate = model, detr, backbone_rate
        self.weights = {"detection": 1.0}
        if not backbone_rate:
            model.model.backbone.requires_grad_(False)

    def rate(self, name: str) -> float:
        return self.backbone_rate if ".backbone." in name else 1

    def forward(
        self, pixels: Tensor, mask: Tensor, owners: Tensor, labels: Tensor, cxcywh: Tensor
    ) -> tuple[Tensor, Tensor]:
        # DDP wants a gradient for every weight, even from a process that has no photo.
        loss = 0 * torch.stack([w.sum() for w in self.parameters() if w.requires_grad]).sum()
        if len(pixels):
            targets = [
                {"class_labels": labels[owners == n], "boxes": cxcywh[owners == n]}
                for n in range(len(pixels))
            ]
            statistics = [buffer.clone() for buffer in self._statistics()]
            found = self._loss(self.detr.normalise(pixels) * mask[:, None], mask, targets)
            if found.isfinite():
                loss = loss + found
            else:  # The loop skips this step or stops. Either way, it must leave no trace.
                loss = loss * math.nan
                for buffer, before in zip(self._statistics(), statistics, strict=True):
                    buffer.copy_(before)
        count = loss.new_full([1], len(labels))  # transformers' loss is a mean over the boxes.
        return loss * count, count

    def _statistics(self) -> list[Tensor]:
        """What a forward pass changes: the running figures of RT-DETR's batch norms."""
        norms = (module for module in self.modules() if isinstance(module, nn.BatchNorm2d))
        return [buffer for norm in norms for buffer in norm.buffers()]

    def _loss(self, values: Tensor, mask: Tensor, targets: list[dict[str, Tensor]]) -> Tensor:
        try:
            output = self.model(values, mask, labels=targets, output_hidden_states=True)
            return output.loss + sum(self._early_losses(output, targets))
        except ValueError as error:  # transformers' matchers raise where other losses give NaN.
            if not NOT_FINITE.search(str(error)):
                raise
            return torch.tensor(math.nan)

    def _early_losses(self, output: Any, targets: list[dict[str, Tensor]]) -> Iterator[Tensor]:
        """The loss of each decoder layer but the last, unless the model has added them itself."""
        model = self.model
        for state in () if model.config.auxiliary_loss else output.decoder_hidden_states[1:-1]:
            state = model.model.decoder.layernorm(state)
            logits = model.class_labels_classifier(state)
            boxes = model.bbox_predictor(state).sigmoid()
            loss, *_ = model.loss_function(logits, targets, state.device, boxes, model.config)
            yield loss


def _photos(data: Annotations, split: int) -> np.ndarray:
    images = np.flatnonzero(
        data.has_photo & (data.splits == split) & (np.diff(data.box_offsets) > 0)
    )
    if not len(images):
        raise InputError("fine-tuning needs photos with boxes in train and in validation; add some")
    return images


def with_names(source: str, names: list[str]) -> Any:
    """The detector with new classes. A class that it had keeps its weights, as "no object" does."""
    model = load_detector(source)
    config, has_sigmoids = model.config, model.config.model_type != "detr"
    classes = class_names(config)
    rows = (*words.lookup(names, classes).tolist(), len(classes))
    bias = math.log(NEW_CLASS_CHANCE / (1 - NEW_CLASS_CHANCE)) if has_sigmoids else 0

    @cache  # Heads that shared their weights go on sharing them.
    def take(old: Tensor, rows: tuple[int, ...]) -> nn.Parameter:
        """Some rows of a head's weight or bias. -1 asks for a new one."""
        kept = torch.tensor(rows[: len(names) + len(old) - len(classes)])
        new = old.detach()[kept]
        new[kept < 0] = bias if old.ndim == 1 else 0.01 * torch.randn_like(new[kept < 0])
        return nn.Parameter(new)

    for name, layer in model.named_modules():
        is_head = "class_" in name or name.endswith("score_head")
        if is_head and isinstance(layer, nn.Linear | nn.Embedding):
            # A two-stage Deformable DETR has one more head, whose first row rates all proposals.
            proposes = name.endswith(f"class_embed.{config.decoder_layers}")
            for kind, old in list(layer.named_parameters()):
                setattr(layer, kind, take(old, (0, *rows[1:]) if proposes else rows))
            if isinstance(layer, nn.Linear):
                layer.out_features = len(layer.weight)
            else:
                layer.num_embeddings, layer.padding_idx = len(layer.weight), len(names)
    config.id2label, config.label2id = dict(enumerate(names)), {n: c for c, n in enumerate(names)}
    # In the original DETR this flag changes what the decoder computes; see `_early_losses`.
    config.auxiliary_loss |= has_sigmoids
    return model


@torch.no_grad()
def ceiling(model: Any, detr: Detr, examples: PhotoExamples, images: np.ndarray) -> float:
    """The percentage of some images' relations whose two boxes the detector finds."""
    data, dist = examples.data, examples.dist
    truth = data.take(images)
    found = np.zeros(len(truth.relations), dtype=np.int32)
    for n in dist.share(range(len(images))):
        values = detr.normalise(examples.pixels(images[n])[None].to(dist.device))
        with autocast(resolve(examples.loop.precision, dist.device), dist.device):
            output = model(pixel_values=values)
        corners = best_queries(output, model.config.num_labels)[0][0].cpu().numpy()
        found[truth.relation_offsets[n] : truth.relation_offsets[n + 1]] = reachable(
            truth.take(np.array([n])),
            corners * np.tile(truth.sizes[n], 2),
            np.array([0, len(corners)]),
        )
    return float(image_weights(truth) @ dist.sum_array(found))


def finetune(
    data: Annotations,
    marks: np.ndarray,
    root: Path,
    params: FinetuneParams,
    out: Path,
    *,
    dist: Distributed,
    scratch: Path,
) -> Fit:
    """Write the epoch with the best ceiling on validation to `out`.

    `marks` are those of the data's images. The folder records the ones that it has learnt from.
    """
    trained_on = seen.merge(marks[_photos(data, TRAIN)], seen.read(params.model))
    validation = _photos(data, VALIDATION)
    validation = validation[seen.fresh(data, marks, trained_on)[validation]][:MAX_VALIDATION_PHOTOS]
    if not len(validation):
        raise InputError(f"{params.model} was trained on every validation photo; give other photos")
    detr = Detr(params, dist.device)
    examples = PhotoExamples(data, root, detr, params, dist)
    torch.manual_seed(params.seed)
    model = with_names(params.model, [data.names[n] for n in examples.names])
    model.to(dist.device, memory_format=torch.channels_last)
    result = fit(
        DetectionObjective(model, detr, params.backbone_rate),
        examples,
        scratch / "detector.pt",
        "Fine-tuning the detector",
        lambda: ceiling(model, detr, examples, validation),
    )
    if dist.is_main:
        with files.atomic(out) as partial:
            model.to("cpu", memory_format=torch.contiguous_format).save_pretrained(partial)
            detr.processor.save_pretrained(partial)
            seen.write(partial, trained_on)
            pd.DataFrame(result.history).round(4).to_csv(partial / "training.csv", index=False)
    return result
