"""How often each predicate joins two names in train."""

import torch
from torch import Tensor
from torch.nn import functional as F

SMOOTHING = 10  # The weight of each fallback, in counts.


class Counts:
    def __init__(self, triples: Tensor, names: int, predicates: int) -> None:
        """`triples` [n, 4] holds a subject's name, a predicate, an object's name and a count."""
        s, p, o, count = triples.long().T

        def tally(rows: Tensor, size: int) -> Tensor:
            """[size + 1, P]; the last row, which -1 picks, stays empty."""
            table = torch.zeros(size + 1, predicates, device=triples.device)
            return table.index_put_((rows, p), count.float(), accumulate=True)

        self.names = names
        self.pairs, rows = (s * names + o).unique(return_inverse=True)
        self.by_pair = tally(rows, len(self.pairs))
        self.by_subject, self.by_object = tally(s, names), tally(o, names)
        self.shares = F.normalize(self.by_pair.sum(dim=0), p=1, dim=0)

    def rows(self, subjects: Tensor, objects: Tensor) -> Tensor:
        """The row of `by_pair` for each pair of names [E]. A name that train lacks is -1."""
        pairs = subjects * self.names + objects
        rows = torch.searchsorted(self.pairs, pairs).clamp(max=len(self.pairs) - 1)
        return torch.where((self.pairs[rows] == pairs) & (objects >= 0), rows, -1)

    def probabilities(self, subjects: Tensor, objects: Tensor) -> Tensor:
        """p(predicate | both names) [E, P], falling back on each name alone."""

        def smooth(counts: Tensor, fallback: Tensor) -> Tensor:
            return F.normalize(counts + SMOOTHING * fallback, p=1)

        alone = smooth(self.by_subject[subjects], self.shares) / self.shares
        alone *= smooth(self.by_object[objects], self.shares)
        return smooth(self.by_pair[self.rows(subjects, objects)], F.normalize(alone, p=1))
