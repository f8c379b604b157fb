"""UniMP's attention (Shi et al., 2021), as in §3.5.3."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class UniMP(nn.Module):
    """Attention over edges with features, and a gated residual.

    α_ij = softmax_j(q_i · (k_j + W e_ij) / √d), m_i = Σ_j α_ij (v_j + W e_ij), and the output is
    β_i r_i + (1 - β_i) m_i. The weights and results are those of PyG's `TransformerConv`.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.lin_key, self.lin_query, self.lin_value = (nn.Linear(width, width) for _ in range(3))
        self.lin_edge, self.lin_skip = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.lin_beta = nn.Linear(3 * width, 1, bias=False)
        # Summing within heads and spreading over them are faster as products with this matrix,
        # unless a compiler fuses them with the steps around them.
        head_of = torch.eye(heads).repeat_interleave(self.head_width, dim=1)
        self.head_of = nn.Buffer(head_of, persistent=False)

    def forward(self, x: Tensor, edge_index: tuple[Tensor, Tensor], edge_attr: Tensor) -> Tensor:
        """Nodes [N, D] gather along edges (source [E], target [E]) with features [E, D]."""
        j, i = edge_index
        maps = self.lin_query, self.lin_key, self.lin_value, self.lin_skip
        weight, bias = torch.cat([m.weight for m in maps]), torch.cat([m.bias for m in maps])
        query, key, value, root = F.linear(x, weight, bias).chunk(4, dim=1)
        edge = self.lin_edge(edge_attr)

        products = gather(key, j).add_(edge) * gather(query, i)
        logits = self._sum_heads(products).float() * self.head_width**-0.5
        with torch.no_grad():
            peaks = logits.new_zeros(x.shape[0], self.heads)
            peaks.scatter_reduce_(
                0, i[:, None].expand_as(logits), logits, "amax", include_self=False
            )
        weights = (logits - peaks.index_select(0, i)).exp()
        messages = self._scale_heads(gather(value, j).add_(edge), weights)
        totals = add_up(weights, i, x.shape[0]) + 1e-7  # At least 1, unless no edge arrives.
        message = self._scale_heads(add_up(messages.float(), i, x.shape[0]), 1 / totals)

        on_message, on_root, on_difference = self.lin_beta.weight.chunk(3, dim=1)
        gate = F.linear(message, on_message + on_difference) + F.linear(
            root, on_root - on_difference
        )
        return torch.lerp(message, root.float(), gate.float().sigmoid())

    def _sum_heads(self, values: Tensor) -> Tensor:
        """[·, D] → [·, heads]"""
        if torch.compiler.is_dynamo_compiling():
            return values.unflatten(1, (self.heads, -1)).sum(dim=2)
        return F.linear(values, self.head_of)

    def _scale_heads(self, values: Tensor, factors: Tensor) -> Tensor:
        """[·, D] times each head's factor [·, heads]."""
        if torch.compiler.is_dynamo_compiling():
            return (values.unflatten(1, (self.heads, -1)) * factors[..., None]).flatten(1)
        return values * (factors @ self.head_of)


def gather(table: Tensor, rows: Tensor) -> Tensor:
    """table[rows], with a backward pass that is fast and deterministic on a CPU."""
    return table.contiguous().index_select(0, rows)


def add_up(values: Tensor, rows: Tensor, size: int) -> Tensor:
    """The sums [size, D] of values [E, D] by row."""
    return values.new_zeros(size, values.shape[1]).scatter_add_(
        0, rows[:, None].expand_as(values), values
    )
