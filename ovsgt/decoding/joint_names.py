"""Naming given boxes together, so that the most true relations can be expected.

A relation counts only if both of its names are right. Where "shirt" and "jacket" are equally
likely, the one that more often has a relation with the neighbours' names is the better guess.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.decoding.scores import EdgeScores, PredicateScorer
from ovsgt.graphs.batch import Nodes

CANDIDATES = 2  # Names for each box. A third gains nothing.
SHARPNESS = 3, 6, 9  # In each round, the boxes commit further to their best names.


def choose_names(scorer: PredicateScorer, nodes: Nodes, beliefs: Tensor, names: Tensor) -> Tensor:
    """A label [N] for each box, from `beliefs` [N, V] over the names with vectors [V, T]."""
    chances, labels = beliefs.topk(count := min(CANDIDATES, len(names)))
    graph, rows = scorer.network.card.graph, np.arange(len(beliefs)).repeat(count)
    graph = replace(graph, k=graph.k and graph.k * count)
    batch = nodes.take(rows, nodes.offsets * count, nodes.boxes[rows], graph).batch()
    batch = batch.to(beliefs.device)
    scores = EdgeScores(scorer, batch, names, labels.flatten()).best().exp()
    chosen = agree(chances.clamp(min=0), batch.subjects, batch.objects, scores)
    return labels.gather(1, chosen[:, None])[:, 0]


def agree(chances: Tensor, subjects: Tensor, objects: Tensor, scores: Tensor) -> Tensor:
    """One of each box's candidates [N], by mean-field ascent on Σ p_subject · score · p_object.

    `chances` [N, C] are those of the candidates, which the edges [E] join as N · C nodes.
    """
    ends, others = torch.cat([subjects, objects]), torch.cat([objects, subjects])
    votes = F.normalize(chances.square(), p=1)
    for sharpness in SHARPNESS:
        offered = scores.repeat(2) * (chances * votes).flatten()[others]
        gains = chances.new_full([chances.numel()], 1e-9).index_add(0, ends, offered)
        votes = (sharpness * (chances * gains.view_as(chances) + 1e-30).log()).softmax(dim=1)
    return votes.argmax(dim=1)
