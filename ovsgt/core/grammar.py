"""What a text space misses: "holds" is "holding", and "not holding" and "held by" are not."""

import re
from functools import lru_cache

import snowballstemmer

_FILLERS = {"a", "an", "the", "is", "are", "being"}
_NEGATION = re.compile(r"\b(not|no|non|never|without|cannot|lack(s|ing)?)\b|n['’]t\b")
_VERBS = """
    ride rode ridden, wear wore worn, hold held, eat ate eaten, sit sat, stand stood, hang hung,
    throw threw thrown, catch caught, drive drove driven, fly flew flown, drink drank drunk,
    swing swung, feed fed, lead led, make made, build built, keep kept, hide hid hidden,
    bite bit bitten, take took taken, draw drew drawn, sleep slept, swim swam, run ran, light lit,
    strike struck, tear torn, hit hit, cut cut, cast cast, read read
"""
_IRREGULAR = {form: verb for verb, *forms in map(str.split, _VERBS.split(",")) for form in forms}
_PASSIVE = re.compile(rf"\b(\w+(ed|en|wn)|left|{'|'.join(_IRREGULAR)})( \w+)? by$")
_PLACED = re.compile(
    r"\b(parked|seated|located|placed|situated|positioned|docked|moored|stopped|gathered) by$"
)
_WHERE = re.compile(r"((sit|stand|lie|lay|walk|park|rest) )?(on|in|at|on top of|insid)")


@lru_cache(maxsize=2**16)
def stem(phrase: str) -> str:
    """What a phrase's inflections share, its passive among them."""
    plain = phrase.removesuffix(" by") if is_passive(phrase) else phrase
    telling = [_IRREGULAR.get(w, w) for w in plain.split() if w not in _FILLERS] or [phrase]
    return " ".join(snowballstemmer.stemmer("english").stemWords(telling))


def is_negated(phrase: str) -> bool:
    return bool(_NEGATION.search(phrase))


def is_place(phrase: str) -> bool:
    """Whether it says where its subject is, as "standing on" does and "talking on" does not."""
    return bool(_WHERE.fullmatch(stem(phrase))) and not is_passive(phrase)


def is_passive(phrase: str) -> bool:
    """Whether its object is the one who acts. In "parked by", "by" only means "near"."""
    return bool(_PASSIVE.search(phrase)) and not _PLACED.search(phrase)
