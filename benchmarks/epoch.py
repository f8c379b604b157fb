"""Training images a second: our loop, and the same model written plainly on PyG.

The plain model borrows our weights, losses and geometry. It concatenates where the paper does,
calls `TransformerConv`'s own forward pass in fp32, and gets ready-made graphs from PyG's
`DataLoader`. Like ours, it projects only labelled edges into the text space.
"""

import json
import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.pyg import Data, DataLoader, TransformerConv
from ovsgt.detection.store import NO_HEAD
from ovsgt.encoders.text import TextEmbeddings
from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model import geometry
from ovsgt.model.network import Network
from ovsgt.runtime import files
from ovsgt.runtime.device import default_device
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.examples import RelationExamples
from ovsgt.training.loop import fit
from ovsgt.training.losses import TERMS, LossParams, Outcome
from ovsgt.training.objective import RelationObjective
from ovsgt.training.run import Recipe, new_network


class PlainGraphs(torch.utils.data.Dataset[Data]):
    """Graphs are built once. Features stay on disk, and are hidden as often as ours are."""

    def __init__(self, examples: RelationExamples) -> None:
        self.examples, self.graphs = examples, []
        rich, random = True, np.random.default_rng(0)
        for image in examples.images:
            batch, labels, chosen, targets = examples.example(np.array([image]), random)
            y = torch.zeros(len(batch.subjects), targets.shape[1])
            y[chosen[: len(targets)]] = targets
            self.graphs.append(
                Data(
                    edge_index=torch.stack([batch.objects, batch.subjects]),
                    edge_attr=geometry.edge_features(batch, geometry.RICH),
                    pos=geometry.position(batch, rich),
                    labels=labels,
                    y=y,
                )
            )

    def __len__(self) -> int:
        return len(self.graphs)

    def __getitem__(self, n: int) -> Data:
        features = torch.from_numpy(self.examples.dataset.features(self.examples.images[n : n + 1]))
        return self.graphs[n].clone().update({"features": features})


def plain_loss(network: Network, data: Data, params: LossParams, hide: float) -> Tensor:
    t, (j, i) = network.transformer, data.edge_index
    names = network.name_vectors(network.names)[data.labels] * network.names.shape[1] ** 0.5
    shown = (torch.rand(data.num_graphs, device=names.device) >= hide)[data.batch, None]
    x = t.dropout(
        t.normalise(
            t.names(names) + t.visual(network.visual(data.features) * shown) + t.position(data.pos)
        )
    )
    h = t.dropout(t.nodes(x))
    e = t.edges(t.pairs.linear(torch.cat([x[i], x[j], data.edge_attr], dim=1)))
    for layer, norm in zip(t.layers, t.norms, strict=True):
        h = h + t.dropout(norm(layer(h, data.edge_index, e)).relu())
    fused = t.fuse.linear(torch.cat([h[i], h[j], e], dim=1)).relu()
    labelled, related, predicates = (
        data.y.any(dim=1),
        t.related(fused)[:, 0],
        network.seen_vectors(),
    )
    outcome = Outcome(
        cosines=F.normalize(t.project(fused[labelled])) @ predicates.T
        + network.prior(len(predicates)),
        targets=data.y[labelled],
        relatedness=torch.cat([related[labelled], related[~labelled]]),
        predicates=predicates,
        frequencies=network.frequencies,
    )
    return sum(
        getattr(params, name) * torch.div(*term(outcome, params)) for name, term in TERMS.items()
    )


def speeds(dataset: GraphDataset, text: TextEmbeddings, recipe: Recipe) -> dict[str, float]:
    """The best of three epochs each, taken in turn."""
    dist = Distributed(default_device())
    network = new_network(dataset, text, NO_HEAD, recipe, dist)
    network.namer.requires_grad_(False)
    eager = RelationObjective(network, recipe.loss, network.predicates[:0])
    named, train = np.zeros(len(dataset.boxes), dtype=int), replace(recipe.train, epochs=1)
    examples = RelationExamples(dataset, network.card, named, train, dist)
    loader = DataLoader(
        PlainGraphs(examples), train.batch_size, shuffle=True, num_workers=dist.workers
    )

    def ours(precision: str, objective: RelationObjective = eager) -> None:
        examples.loop = replace(train, precision=precision)
        files.remove(checkpoint := Path("epoch.pt"))
        fit(objective, examples, checkpoint, "")

    theirs, width, heads = deepcopy(network), recipe.model.width, recipe.model.heads
    theirs.transformer.layers = torch.nn.ModuleList(
        TransformerConv(width, width // heads, heads, beta=True, edge_dim=width)
        for _ in range(recipe.model.layers)
    ).to(dist.device)

    def plain() -> None:
        optimiser = torch.optim.AdamW(theirs.train().transformer.parameters())
        for data in loader:
            optimiser.zero_grad()
            loss = plain_loss(theirs, data.to(dist.device), recipe.loss, train.hide_features)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(theirs.transformer.parameters(), 1)
            optimiser.step()
        loss.item()

    jobs = {"plain": plain, "fp32": lambda: ours("fp32")}
    if network.card.precision != "fp32":
        jobs[network.card.precision] = lambda: ours("auto")
    if recipe.train.compile:  # The first epoch waits for the compiler, and so is never the best.
        compiled = RelationObjective(network, recipe.loss, network.predicates[:0], compiled=True)
        jobs["compiled"] = lambda: ours("auto", compiled)
    best = dict.fromkeys(jobs, 0.0)
    for name in 3 * list(jobs):
        start = time.perf_counter()
        jobs[name]()
        best[name] = max(best[name], len(examples.images) / (time.perf_counter() - start))
    return best


if __name__ == "__main__":
    from stages import common, train

    dataset = GraphDataset(common.DATA)
    print(json.dumps(speeds(dataset, files.load(common.TEXT, TextEmbeddings), train.read_recipe())))
