"""Published figures, which the tables show as a guide."""

COLUMNS = ("R@20", "R@50", "R@100", "mR@20", "mR@50", "mR@100")

_FULL = 38.4, 44.7, 48.9, 33.7, 36.0, 36.8

# Motifs (Zellers et al., 2018) on VG150 in the standard protocol, as run by Tang et al. (2020).
MOTIFS = {
    "predcls": {"R@50": 66.1, "mR@50": 14.6},
    "sgcls": {"R@50": 39.3, "mR@50": 8.0},
    "sgdet": {"R@50": 32.5, "mR@50": 5.8},
}

# Vanica and Bors (2026), by table, data set and row. All are SGDet, with three predicates a pair.
PRINTED: dict[str, dict[str, dict[str, tuple[float | None, ...]]]] = {
    "1": {"Visual Genome": {"full": _FULL, "zero-shot": (None, 6.8, 14.7)}},
    "2": {
        "VRD": {"full": (None, 28.6, 31.4)},
        "GQA": {"full": (None, 65.6), "zero-shot": (None, 7.2, 10.8)},
    },
    "3": {
        "Visual Genome": {
            "full": _FULL,
            "k10": (25.1, 30.6, 36.1, 4.1, 13.1, 21.2),
            "no-pruning": (14.0, 16.7, 20.2, 2.2, 7.0, 12.2),
            "coordinates": (24.1, 30.0, 35.3, 3.9, 12.9, 21.2),
            "no-weighting": (21.9, 25.3, 29.2, 1.7, 4.9, 8.5),
        }
    },
    "4": {
        "Visual Genome": {
            "full": _FULL,
            "no-contrastive": (39.1, 44.8, 48.3, 23.3, 27.9, 28.0),
            "no-semantic": (41.0, 46.7, 49.6, 31.4, 33.2, 33.3),
            "no-triplet": (30.5, 36.0, 38.9, 19.7, 21.4, 21.7),
            "tuned-text": (20.3, 27.1, 32.3, 20.8, 26.4, 29.2),
        }
    },
}
