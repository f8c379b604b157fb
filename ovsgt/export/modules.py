"""The two steps of `predict` as modules that take and give only tensors."""

from copy import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from ovsgt.core import words
from ovsgt.decoding.counts import Counts
from ovsgt.decoding.layout import spatial_chances
from ovsgt.decoding.scores import EdgeScores
from ovsgt.detection.blank import is_blank
from ovsgt.detection.joined import JoinedSource
from ovsgt.export import structure
from ovsgt.graphs.batch import Batch
from ovsgt.graphs.choice import candidates, settle
from ovsgt.graphs.structure import GraphParams, distinct
from ovsgt.prediction.model import Model
from ovsgt.prediction.request import Request
from ovsgt.runtime.backbone import Backbone, Output


class Step(nn.Module):
    def __init__(self, model: Model, request: Request) -> None:
        super().__init__()
        self.network, self.encoders = model.network, model.frozen.encoders
        self.decoder, self.names = model.decoder(request), model.names(request)

    def batch(
        self, outputs: dict[Backbone, Output], boxes: Tensor, size: Tensor, graph: GraphParams
    ) -> Batch:
        """The graph of boxes [N, 4] in the pixels of a photo of `size` [2]."""
        corners, nodes = boxes / size.repeat(2), torch.arange(boxes.shape[0])
        subjects, objects = structure.edges(boxes, size, graph)
        return Batch(
            offsets=torch.stack([nodes.new_zeros(()), torch.ones_like(nodes).sum()]),
            boxes=corners,
            confidence=torch.ones_like(corners[:, 0]),
            eigenvectors=structure.eigenvectors(boxes, size, graph.eigenvectors),
            feature_rows=nodes,
            features=torch.cat([e.rows(outputs[e.backbone], corners) for e in self.encoders], 1),
            subjects=subjects,
            objects=objects,
        )


class Find(Step):
    """Pixels → objects, and the frozen models' outputs that `Relate` reads."""

    def __init__(self, model: Model, request: Request) -> None:
        super().__init__(model, request)
        self.source, self.backbones = model.frozen.source, model.frozen.backbones
        self.models = nn.ModuleList(backbone.model for backbone in self.backbones)
        self.read = list(dict.fromkeys(encoder.backbone for encoder in self.encoders))
        self.classes = torch.tensor([*words.lookup(self.source.classes, self.names.words), -1])
        self.numbers = self.names.offered.cumsum(dim=0) - 1
        self.params = replace(self.decoder.params, names_per_box=1)

    def outputs(self, pixels: list[Tensor]) -> dict[Backbone, Output]:
        return {
            backbone: tuple(part[0] for part in backbone.forward(backbone.normalise(image[None])))
            for backbone, image in zip(self.backbones, pixels, strict=True)
        }

    def forward(self, size: Tensor, pixels: list[Tensor]) -> tuple[Tensor, ...]:
        outputs, graph, names = self.outputs(pixels), self.network.card.graph, self.names
        found = [part.find(outputs[part.backbone]) for part in self.source.parts]
        if isinstance(self.source, JoinedSource):
            found = [self.source.merge(*found[::-1])]
        corners, confidence, classes = found[0]
        boxes = corners * size.repeat(2)
        kept = distinct(boxes, graph.duplicate_iou).nonzero()[:, 0]
        torch._check(kept.shape[0] > 0)
        boxes, confidence, classes = boxes[kept], confidence[kept], self.classes[classes[kept]]
        batch = self.batch(outputs, boxes, size, replace(graph, eigenvectors=0))
        batch = batch._replace(confidence=confidence)
        beliefs = names.beliefs(batch, names.written(batch, detected=True), truth=True)
        rows, labels, scores, sure = candidates(
            beliefs, names.offered, confidence, classes, self.params
        )
        chosen, moved = settle(self.params, boxes, beliefs, rows, labels, scores, sure)
        shown = (~is_blank(pixels[0])).expand(chosen.shape[0]).nonzero()[:, 0]
        chosen, moved = chosen[shown], moved[shown]
        maps = (part.float() for backbone in self.read for part in outputs[backbone])
        return moved, self.numbers[labels[chosen]], scores[chosen], *maps


class PaddedCounts(Counts):
    """Those of a few names. ONNX can neither search a sorted list nor read runs of entries."""

    def __init__(self, counts: Counts, known: Tensor) -> None:
        """`known` [n] are the trained names that may occur."""
        vars(self).update(vars(counts))
        self.numbers = torch.full([counts.names + 1], len(known))
        self.numbers[known] = torch.arange(len(known))
        every = torch.cat([known, known.new_tensor([-1])])
        rows = counts.rows(*torch.cartesian_prod(every, every).T)
        rows, self.table = rows.unique(return_inverse=True)
        self.table = self.table.view(len(every), -1)
        steps = torch.arange(int(counts.lengths[rows].max().clamp(min=1)))
        entries = (counts.starts[rows, None] + steps).clamp(max=len(counts.counts) - 1)
        self.predicates = counts.predicates[entries]
        self.counts = counts.counts[entries] * (steps < counts.lengths[rows, None])

    def rows(self, subjects: Tensor, objects: Tensor) -> Tensor:
        return self.table[self.numbers[subjects], self.numbers[objects]]

    def by_pair(self, rows: Tensor) -> Tensor:
        table = self.counts.new_zeros(rows.shape[0], len(self.shares))
        return table.scatter_add(1, self.predicates[rows], self.counts[rows])


class Relate(Step):
    """Named boxes → the table of `Model.score`."""

    def __init__(self, model: Model, request: Request, sizes: dict[Backbone, int]) -> None:
        """Each backbone's output has so many tensors."""
        super().__init__(model, request)
        self.sizes, self.labels = sizes, self.names.offered.nonzero()[:, 0]
        self.scorer = copy(self.decoder.scorer)
        known = self.labels[self.labels < len(self.network.names)]
        self.scorer.counts = PaddedCounts(self.scorer.counts, known)
        self.spatial = request.predicates is not None

    def forward(self, size: Tensor, boxes: Tensor, labels: Tensor, maps: list[Tensor]) -> Tensor:
        parts, count = iter(maps), boxes.shape[0]
        outputs = {
            backbone: tuple(next(parts) for _ in range(n)) for backbone, n in self.sizes.items()
        }
        batch = self.batch(outputs, boxes, size, replace(self.network.card.graph, k=None))
        torch._check(batch.subjects.shape[0] > 1)
        scores = EdgeScores(self.scorer, batch, self.names.vectors, self.labels[labels])
        chances = scores.forwards(torch.arange(batch.subjects.shape[0])).exp()
        table = chances.new_zeros(count * count, chances.shape[1])
        table = table.index_copy(0, batch.subjects * count + batch.objects, chances)
        table = table.view(count, count, chances.shape[1])
        table = table.transpose(0, 1).where(self.scorer.reversed, table)
        return spatial_chances(table, boxes, self.scorer.predicates) if self.spatial else table
