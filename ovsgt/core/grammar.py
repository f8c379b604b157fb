"""What a text space misses: "holds" is "holding", and "not holding" and "held by" are not."""

import re
from functools import lru_cache

import snowballstemmer

_FILLERS = {"a", "an", "the", "is", "are"}
_NEGATION = re.compile(r"\b(not|no|non|never|without|cannot|lack(s|ing)?)\b|n['’]t\b")
_IRREGULAR = "held|made|cast|hit|cut|led|fed|lit|built|caught|kept|left|hung|swung|struck|read|worn"
_PASSIVE = re.compile(rf"\b(\w+(ed|en|wn)|{_IRREGULAR}|torn|borne)( \w+)? by$")
_PLACED = re.compile(
    r"\b(parked|seated|located|placed|situated|positioned|docked|moored|stopped|gathered) by$"
)


@lru_cache(maxsize=2**16)
def stem(phrase: str) -> str:
    """What a phrase's inflections share."""
    telling = [word for word in phrase.split() if word not in _FILLERS] or [phrase]
    return " ".join(snowballstemmer.stemmer("english").stemWords(telling))


def is_negated(phrase: str) -> bool:
    return bool(_NEGATION.search(phrase))


def is_passive(phrase: str) -> bool:
    """Whether its object is the one who acts. In "parked by", "by" only means "near"."""
    return bool(_PASSIVE.search(phrase)) and not _PLACED.search(phrase)
