"""How often each predicate joins two names in train."""

import torch
from torch import Tensor
from torch.nn import functional as F

SMOOTHING = 10  # The weight of each fallback, in counts.


class Counts:
    def __init__(self, triples: Tensor, names: int, predicates: int) -> None:
        """`triples` [n, 4] holds a subject's name, a predicate, an object's name and a count."""
        s, p, o, count = triples.long().T

        def tally(rows: Tensor) -> Tensor:
            """[V + 1, P]; the last row, which -1 picks, stays empty."""
            table = torch.zeros(names + 1, predicates, device=triples.device)
            return table.index_put_((rows, p), count.float(), accumulate=True)

        self.names = names
        self.by_subject, self.by_object = tally(s), tally(o)
        self.shares = F.normalize(self.by_subject.sum(dim=0).clamp(min=1e-6), p=1, dim=0)
        # A table of all pairs would not fit with a large vocabulary, so each has a run of entries.
        pairs, order = (s * names + o).sort(stable=True)
        self.pairs, lengths = pairs.unique_consecutive(return_counts=True)
        self.predicates, self.counts = p[order], count[order].float()
        self.lengths = F.pad(lengths, (0, 1))  # The last, which -1 picks, is empty.
        self.starts = self.lengths.cumsum(dim=0) - self.lengths

    def by_pair(self, rows: Tensor) -> Tensor:
        """The counts [E, P] of some `rows` [E]."""
        lengths = self.lengths[rows]
        edges = torch.repeat_interleave(lengths)
        shifts = self.starts[rows] - lengths.cumsum(dim=0) + lengths
        entries = torch.arange(len(edges), device=rows.device) + shifts[edges]
        table = self.counts.new_zeros(len(rows), len(self.shares))
        return table.index_put_((edges, self.predicates[entries]), self.counts[entries])

    def rows(self, subjects: Tensor, objects: Tensor) -> Tensor:
        """The row of each pair of names [E], or -1. A name that train lacks is -1 too."""
        pairs = subjects * self.names + objects
        rows = torch.searchsorted(self.pairs, pairs).clamp(max=len(self.pairs) - 1)
        return torch.where((self.pairs[rows] == pairs) & (objects >= 0), rows, -1)

    def probabilities(self, subjects: Tensor, objects: Tensor) -> Tensor:
        """p(predicate | both names) [E, P], falling back on each name alone."""

        def smooth(counts: Tensor, fallback: Tensor) -> Tensor:
            return F.normalize(counts + SMOOTHING * fallback, p=1)

        alone = smooth(self.by_subject[subjects], self.shares) / self.shares
        alone *= smooth(self.by_object[objects], self.shares)
        return smooth(self.by_pair(self.rows(subjects, objects)), F.normalize(alone, p=1))
