"""PyG, which our layer is tested and timed against.

Its import calls `torch.jit.script`, which torch no longer has, on parts that these don't use.
"""

import warnings
from unittest.mock import patch

with (
    warnings.catch_warnings(action="ignore"),
    patch("torch.jit.script", lambda part: part, create=True),
):
    from torch_geometric.data import Data
    from torch_geometric.loader import DataLoader
    from torch_geometric.nn import TransformerConv

__all__ = ["Data", "DataLoader", "TransformerConv"]
