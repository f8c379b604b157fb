"""How a box's vector is kept: in a byte a value or less, as a row of blocks."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from ovsgt.core.params import Count, params


@params
class Block:
    """`width` values, of one of four kinds.

    - signed: any direction, at 8 bits a value. It comes back as a unit vector.
    - coarse: the same at 4 bits, as signed square roots. It costs the namer nothing.
    - fractions: values from 0 to 1, at 8 bits.
    - halves: two equally wide directions without negative values, as a ReLU gives, at 4 bits. Each
      comes back as the unit vector of its square roots, which spend the levels on small values.
    """

    kind: Literal["signed", "coarse", "fractions", "halves"]
    width: Count

    @property
    def bytes(self) -> int:
        return self.width // 2 if self.kind in ("coarse", "halves") else self.width

    def pack(self, values: Tensor) -> Tensor:
        """[N, width] → [N, bytes]."""
        if self.kind == "halves":
            high, low = (_levels(half.clamp(min=0).sqrt(), 15) for half in values.chunk(2, dim=1))
            return (high * 16 + low).to(torch.uint8)
        if self.kind == "coarse":
            high, low = (_levels(values.abs().sqrt() * values.sign(), 7) + 7).chunk(2, dim=1)
            return (high * 16 + low).to(torch.uint8)
        levels = _levels(values, 127) + 127 if self.kind == "signed" else (values * 255).round()
        return levels.to(torch.uint8)

    def unpack(self, rows: Tensor) -> list[Tensor]:
        """[N, bytes] → tensors that are `width` wide together."""
        if self.kind == "coarse":
            roots = torch.cat([rows >> 4, rows & 15], dim=1).float() - 7
            return [F.normalize(roots * roots.abs())]
        if self.kind == "halves":
            return [F.normalize(half.float()) for half in (rows >> 4, rows & 15)]
        return [F.normalize(rows.float() - 127) if self.kind == "signed" else rows / 255]


def _levels(values: Tensor, most: int) -> Tensor:
    return (values * most / values.abs().amax(dim=1, keepdim=True).clamp(min=1e-6)).round()


def unpack(rows: Tensor, blocks: Sequence[Block]) -> Tensor:
    """Stored rows [N, Σ bytes] → features [N, Σ width]."""
    pieces = zip(blocks, rows.split([block.bytes for block in blocks], dim=1), strict=True)
    return torch.cat([part for block, piece in pieces for part in block.unpack(piece)], dim=1)
