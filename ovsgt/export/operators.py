"""Operators whose own translation to ONNX is missing, wrong or slow."""

from typing import Any

import torch
from onnxscript import opset23 as op

OPSET = 23  # The first in which attention is one operator.


def _stable_sort(x: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """torch has no translation of it, and ONNX's TopK is stable."""
    count = op.Gather(op.Shape(x), op.Constant(value_ints=[dim]))
    return op.TopK(x, count, axis=dim, largest=int(descending))


def _shift(x: Any, bits: int) -> Any:
    """torch's translation takes bytes for signed ones."""
    return op.BitShift(x, op.CastLike(op.Constant(value_int=bits), x), direction="RIGHT")


def _bicubic(x: Any, size: Any, align_corners: bool, scales: None) -> Any:
    """Resize maps [B, C, H, W] by a matrix for each side, which is found by resizing an identity.

    ONNX Runtime would take a tenth of a photo's time to resize the position embeddings directly.
    """

    def matrix(axis: int) -> Any:
        """[new, old]"""
        old, new = op.Shape(x, start=axis, end=axis + 1), op.Reshape(size[axis - 2], [1])
        identity = op.EyeLike(op.ConstantOfShape(op.Concat(old, old, axis=0)))
        corners = "align_corners" if align_corners else "half_pixel"
        return op.Resize(
            identity,
            sizes=op.Concat(new, old, axis=0),
            mode="cubic",
            coordinate_transformation_mode=corners,
        )

    return op.MatMul(op.MatMul(matrix(2), x), op.Transpose(matrix(3)))


TRANSLATIONS: Any = {
    torch.ops.aten.upsample_bicubic2d.vec: _bicubic,
    torch.ops.aten.sort.stable: _stable_sort,
    torch.ops.aten.__rshift__.Scalar: _shift,
}
