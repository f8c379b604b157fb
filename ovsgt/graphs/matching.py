"""Semantic graph matching (§3.4.1): which annotated box each detected box stands for."""

from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np
from scipy.optimize import linear_sum_assignment

from ovsgt.core.boxes import iou


def name_similarity(detected: Sequence[str], annotated: Sequence[str]) -> np.ndarray:
    """The string similarity [detected, annotated] of class names, from 0 to 1."""
    return np.array([[SequenceMatcher(None, a, b).ratio() for b in annotated] for a in detected])


def match(
    detected: np.ndarray,
    annotated: np.ndarray,
    similarity: np.ndarray,
    alpha: float,
    min_iou: float,
) -> np.ndarray:
    """For boxes [Q, 4], the index of their match among boxes [G, 4], or -1.

    The Hungarian method minimises E_ij = -(α IoU(b_i, b_j) + (1 - α) similarity_ij) (Eq. 3).
    """
    overlap = iou(detected[:, None], annotated)
    rows, columns = linear_sum_assignment(-(alpha * overlap + (1 - alpha) * similarity))
    matches = np.full(len(detected), -1, dtype=np.int16)
    matches[rows] = np.where(overlap[rows, columns] >= min_iou, columns, -1)
    return matches
