"""Frames that show nothing. No training photo is like them, so a namer would give its prior."""

from torch import Tensor
from torch.nn import functional as F

CELL = 8  # In pixels. The mean over a cell is free of a sensor's noise, and keeps a distant bird.
LEVELS = 8  # Of 255.


def is_blank(pixels: Tensor) -> Tensor:
    """Whether bytes [H, W, 3] are of one colour throughout, as in a fade or under a lens cap."""
    cells = F.avg_pool2d(pixels.permute(2, 0, 1)[None].float(), CELL).flatten(2)
    return (cells.amax(dim=2) - cells.amin(dim=2)).max() < LEVELS
