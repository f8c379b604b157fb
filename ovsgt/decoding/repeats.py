"""Relations that repeat or contradict a likelier one."""

from collections.abc import Sequence

import numpy as np

from ovsgt.core import ragged
from ovsgt.core.scenes import Scenes
from ovsgt.graphs.ranking import Ranking

LEAST_USES = 30  # Of a predicate, to tell whether it is exclusive.
SHARED = 0.1  # The share of its objects that may have a second subject, mostly a second box.


def exclusive_predicates(train: Scenes) -> list[str]:
    """Those whose object has one subject: one person wears a hat, while many sit on a bench."""
    keys = train.ends()[1].astype(np.int64) * len(train.predicates) + train.relations[:, 1]
    groups, subjects = np.unique(keys, return_counts=True)
    uses, shared = (
        np.bincount(groups % len(train.predicates), weights, len(train.predicates))
        for weights in (None, subjects > 1)
    )
    return [
        train.predicates[p] for p in np.flatnonzero((uses >= LEAST_USES) & (shared < SHARED * uses))
    ]


def is_first(
    ranking: Ranking,
    labels: np.ndarray,
    offsets: np.ndarray,
    exclusive: np.ndarray,
    places: Sequence[bool],
) -> np.ndarray:
    """Whether each relation [R] says something new, among nodes with `labels` [N] by `offsets`.

    It does not if a likelier one joins the same pair, says the same of its subject, gives its
    object another subject under a predicate that is `exclusive` [P], or has put its subject
    somewhere already, under one of the `places` [P].
    """
    said: set[tuple[object, ...]] = set()
    kept, first = np.zeros(len(ranking.scores), bool), offsets[ragged.owners(ranking.offsets)]
    for row, (s, p, o) in enumerate((ranking.relations + first[:, None] * [1, 0, 1]).tolist()):
        claims: set[tuple[object, ...]] = {("pair", *sorted((s, o))), ("fact", s, p, labels[o])}
        if exclusive[p]:
            claims.add(("owner", p, o))
        if places[p]:
            claims.add(("place", s))
        if said.isdisjoint(claims):
            said |= claims
            kept[row] = True
    return kept
