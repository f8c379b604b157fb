"""Training the box head on a data set's own boxes, whatever their names."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import generalized_box_iou_loss

from ovsgt.core import ragged, words
from ovsgt.core.boxes import area, iou, scale
from ovsgt.core.params import Natural, Share, params
from ovsgt.core.scenes import TRAIN, Annotations
from ovsgt.detection.dinov2 import Dinov2
from ovsgt.detection.head import BoxHead, HeadParams
from ovsgt.detection.passes import Passes
from ovsgt.detection.store import NO_HEAD, TrainedHead
from ovsgt.runtime import files
from ovsgt.runtime.cache import Arrays
from ovsgt.runtime.code import logic_digest
from ovsgt.training.head_start import halfway_back, starting_weights
from ovsgt.training.loop import Examples, Objective, ShortLoopParams, fit

POSITIVES = 9  # How many of the head's boxes learn each true one.
LEAST_VISIBLE = 0.3  # The share of a true box that a crop must show.


@params
class BoxHeadParams(HeadParams, ShortLoopParams):
    enabled: bool
    crop: Share
    seed: Natural


class BoxExamples(Examples):
    """Random windows of the training photos. They crop and mirror the patches, not the pixels."""

    def __init__(self, data: Annotations, passes: Passes, params: BoxHeadParams) -> None:
        images = data.photographed(TRAIN)
        loop = params.loop(len(images), params.seed, params.precision)
        super().__init__(images, loop, passes.dist)
        self.params, self.offsets = params, data.box_offsets
        self.photos = words.lookup(data.photos, passes.photos.paths)
        self.corners = data.boxes / scale(data.sizes)[ragged.owners(data.box_offsets)]

    def example(self, images: np.ndarray, random: np.random.Generator) -> tuple[Tensor, ...]:
        """The photos [B], their windows [B, 4], and boxes [B, M, 4] in them, if `real` [B, M]."""
        count = len(images)
        cut = self.params.crop * random.random((count, 2)) * (random.random((count, 1)) < 0.6)
        low = cut * random.random((count, 2))
        windows = np.hstack([low, low + 1 - cut]).astype(np.float32)
        flipped = random.random(count) < self.params.flip
        windows[flipped] = windows[flipped][:, [2, 1, 0, 3]]

        rows, offsets = ragged.take(self.offsets, images)
        photo, index = ragged.owners(offsets), ragged.positions(offsets)
        start, stop = windows[photo, None, :2], windows[photo, None, 2:]
        whole = np.sort((self.corners[rows].reshape(-1, 2, 2) - start) / (stop - start), axis=1)
        whole = whole.reshape(-1, 4)
        boxes = np.zeros((count, index.max(initial=0) + 1, 4), np.float32)
        real = np.zeros(boxes.shape[:2], bool)
        boxes[photo, index] = shown = whole.clip(0, 1)
        real[photo, index] = area(shown, pixel=0) > LEAST_VISIBLE * area(whole, pixel=0)
        return tuple(map(torch.from_numpy, (self.photos[images], windows, boxes, real)))


@torch.no_grad()
def assign(
    head: BoxHead, corners: Tensor, logits: Tensor, boxes: Tensor, real: Tensor
) -> tuple[Tensor, Tensor]:
    """For each proposal [B, A], its IoU with the true box that it learns, or 0; and that box.

    A true box takes the proposals from inside it that are already best at both overlap and score
    (task-aligned assignment: Feng et al., 2021). One that two boxes take learns the nearer.
    """
    overlap = iou(boxes[:, :, None], corners.clamp(0, 1)[:, None], pixel=0, least=1e-6)
    low, high = boxes[:, :, None].chunk(2, dim=3)
    reach = (high - low) / 2 + head.steps[0]  # Half a cell more, so that no box is too small.
    distance = ((head.anchors - (low + high) / 2).abs() / reach).amax(dim=3)
    fit = (overlap + 0.01) ** 4 * logits.sigmoid().sqrt()[:, None] * (1.2 - distance)
    best, which = (fit * (distance < 1) * real[..., None]).topk(min(POSITIVES, fit.shape[2]))
    taken = torch.zeros_like(fit).scatter_(2, which, best) > 0
    quality, box = ((overlap + 1e-3) * taken).max(dim=1)
    return quality, boxes.take_along_dim(box[..., None], dim=1)


class BoxObjective(Objective):
    """The quality focal loss (Li et al., 2020) for scores, and GIoU for corners."""

    def __init__(self, head: BoxHead, backbone: Dinov2, passes: Passes) -> None:
        super().__init__()
        self.head, self.backbone, self.passes = head, backbone, passes
        self.weights = {"scores": 2.0, "corners": 2.0}

    def forward(
        self, photos: Tensor, windows: Tensor, boxes: Tensor, real: Tensor
    ) -> tuple[Tensor, Tensor]:
        if not len(photos):  # DDP wants a gradient for every weight, even with no photo.
            zeros = 0 * torch.stack([w.sum() for w in self.parameters()]).sum().expand(2)
            return zeros, torch.zeros_like(zeros)
        outputs = [self.passes[photo].through(self.backbone) for photo in photos.tolist()]
        corners, logits = self.head(outputs, windows)
        quality, targets = assign(self.head, corners, logits, boxes, real)
        entropy = F.binary_cross_entropy_with_logits(logits, quality, reduction="none")
        scores = (entropy * (logits.sigmoid() - quality).square()).sum()
        positive = quality > 0
        misses = generalized_box_iou_loss(corners[positive], targets[positive], "sum")
        return torch.stack([scores, misses]), positive.sum().float().repeat(2)


def train_head(
    data: Annotations,
    passes: Passes,
    params: BoxHeadParams,
    scratch: Path,
    init: Path | None = None,
) -> TrainedHead:
    """A head for the training photos' boxes, which the cache has if only names have changed.

    It starts from that of the model `init`, where that fits.
    """
    examples, dist = BoxExamples(data, passes, params), passes.dist
    if not (params.enabled and len(examples.images)):
        return NO_HEAD
    backbone = Dinov2(params, dist.device)
    channels = 2 * backbone.config.hidden_size
    start = starting_weights(init, backbone.provenance["revision"], params.width) if init else {}

    def learn() -> Arrays:
        torch.manual_seed(params.seed)
        head = BoxHead(params, channels).to(dist.device)
        if start:
            head.load(start)
        fit(BoxObjective(head, backbone, passes), examples, scratch / "head.pt", "Learning boxes")
        return {name: weight.cpu().numpy() for name, weight in head.state_dict().items()}

    rows, offsets = ragged.take(data.box_offsets, examples.images)
    digests = [passes.photos.digests[photo] for photo in examples.photos[examples.images]]
    truth = digests, offsets.tobytes(), examples.corners[rows].tobytes()
    recipe = replace(params, nms_iou=1, sure_detection=1)  # These only say how its boxes are used.
    first = [weight.tobytes() for weight in start.values()]
    key = files.digest([recipe, backbone.key, logic_digest(__name__), truth, first])
    weights = dist.gather(passes.cache.get(key))[0] or learn()  # All train, or none.
    passes.cache.put(key, weights)
    own = {field.name: getattr(params, field.name) for field in fields(HeadParams)}
    trained = TrainedHead(card=own | backbone.provenance | {"channels": channels}, weights=weights)
    return dist.gather(halfway_back(trained, start, data, passes))[0] if start else trained
