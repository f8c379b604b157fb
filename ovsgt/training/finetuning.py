"""Fine-tune a DETR-family detector on a data set's boxes, with transformers' own loss."""

from collections.abc import Iterator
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
from ovsgt.data.photos import read_photo
from ovsgt.detection.detr import DetectorParams, Preprocessor, best_queries, load_detector
from ovsgt.evaluation.ceilings import reachable
from ovsgt.evaluation.metrics import image_weights
from ovsgt.runtime import files
from ovsgt.runtime.device import autocast, resolve
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.loop import Examples, LoopParams, Objective, fit

MAX_VALIDATION_PHOTOS = 1000


@params
class FinetuneParams(LoopParams, DetectorParams):
    backbone_rate: Share
    flip: Share


class PhotoExamples(Examples):
    def __init__(
        self,
        data: Annotations,
        root: Path,
        preprocess: Preprocessor,
        params: FinetuneParams,
        dist: Distributed,
    ) -> None:
        super().__init__(_photos(data, TRAIN), params, dist)
        self.data, self.root, self.resize, self.flip = data, root, preprocess.resize, params.flip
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
    def __init__(self, model: Any, preprocess: Preprocessor, backbone_rate: float) -> None:
        super().__init__()
        self.model, self.preprocess, self.backbone_rate = model, preprocess, backbone_rate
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
            values = self.preprocess.normalise(pixels) * mask[:, None]
            output = self.model(values, mask, labels=targets, output_hidden_states=True)
            loss = loss + output.loss + sum(self._early_losses(output, targets))
        count = loss.new_full([1], len(labels))  # transformers' loss is a mean over the boxes.
        return loss * count, count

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
    old = load_detector(source)
    classes = [words.normalise(old.config.id2label[c]) for c in range(old.config.num_labels)]
    labels = {"id2label": dict(enumerate(names)), "label2id": {n: c for c, n in enumerate(names)}}
    # In the original DETR this flag changes what the decoder computes; see `_early_losses`.
    auxiliary = old.config.auxiliary_loss or old.config.model_type != "detr"
    new = load_detector(source, ignore_mismatched_sizes=True, auxiliary_loss=auxiliary, **labels)
    indices = np.append(words.lookup(names, classes), len(classes))
    for name, layer in old.named_modules():
        head = "class_" in name or name.endswith("score_head")
        if head and isinstance(layer, nn.Linear | nn.Embedding):
            for before, after in zip(
                layer.parameters(), new.get_submodule(name).parameters(), strict=True
            ):
                rows = np.flatnonzero(indices[: len(after)] >= 0)
                after.data[rows] = before.data[indices[rows]]
    return new


@torch.no_grad()
def ceiling(model: Any, preprocess: Preprocessor, examples: PhotoExamples) -> float:
    """The percentage of validation's relations whose two boxes the detector finds."""
    data, dist = examples.data, examples.dist
    images = _photos(data, VALIDATION)[:MAX_VALIDATION_PHOTOS]
    truth = data.take(images)
    found = np.zeros(len(truth.relations), dtype=np.int32)
    for n in dist.share(range(len(images))):
        values = preprocess.normalise(examples.pixels(images[n])[None].to(dist.device))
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
    root: Path,
    params: FinetuneParams,
    out: Path,
    *,
    dist: Distributed,
    scratch: Path,
) -> list[dict[str, float]]:
    """Write the epoch with the best ceiling on validation to `out`. Returns each one's figures."""
    _photos(data, VALIDATION)
    preprocess = Preprocessor(params, dist.device)
    examples = PhotoExamples(data, root, preprocess, params, dist)
    torch.manual_seed(params.seed)
    model = with_names(params.model, [data.names[n] for n in examples.names])
    model.to(dist.device, memory_format=torch.channels_last)
    history = fit(
        DetectionObjective(model, preprocess, params.backbone_rate),
        examples,
        scratch / "detector.pt",
        "Fine-tuning the detector",
        lambda: ceiling(model, preprocess, examples),
    )
    if dist.is_main:
        with files.atomic(out) as partial:
            model.to(memory_format=torch.contiguous_format).save_pretrained(partial)
            preprocess.processor.save_pretrained(partial)
            pd.DataFrame(history).round(4).to_csv(partial / "training.csv", index=False)
    return history
