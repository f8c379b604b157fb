"""Phrases that lie next to their opposites in a text space: "not wearing" and "ridden by"."""

import re

_NEGATION = re.compile(r"\b(not|no|non|never|without|cannot|lack(s|ing)?)\b|n['’]t\b")
_IRREGULAR = "held|made|cast|hit|cut|led|fed|lit|built|caught|kept|left|hung|swung|struck|read|worn"
_PASSIVE = re.compile(rf"\b(\w+(ed|en|wn)|{_IRREGULAR}|torn|borne)( \w+)? by$")
_PLACED = re.compile(
    r"\b(parked|seated|located|placed|situated|positioned|docked|moored|stopped|gathered) by$"
)


def is_negated(phrase: str) -> bool:
    return bool(_NEGATION.search(phrase))


def is_passive(phrase: str) -> bool:
    """Whether its object is the one who acts. In "parked by", "by" only means "near"."""
    return bool(_PASSIVE.search(phrase)) and not _PLACED.search(phrase)
