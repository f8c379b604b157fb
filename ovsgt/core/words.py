"""One spelling for each object name and predicate."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from ovsgt.core.errors import InputError, some

MAX_WORDS = 100_000
MAX_WORD_LENGTH = 200


def normalise(word: str) -> str:
    """Lower case, with accents composed and single spaces for underscores and hyphens."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", " ", unicodedata.normalize("NFKC", word).lower()).strip()


def vocabulary(words: Iterable[str], where: object) -> list[str]:
    """The distinct normalised words, in their first order and without blanks."""
    distinct = [word for word in dict.fromkeys(map(normalise, words)) if word]
    if len(distinct) > MAX_WORDS:
        raise InputError(f"{where}: {len(distinct):,} words; keep at most {MAX_WORDS:,}")
    for word in distinct:
        if len(word) > MAX_WORD_LENGTH:
            raise InputError(
                f"{where}: {word[:30]!r}... is too long; keep to {MAX_WORD_LENGTH} characters"
            )
    return distinct


def check_shared(
    kind: str, words: Sequence[str], known: Collection[str], where: object, other: object
) -> None:
    """Refuse words of which `known` has none: they are spelled or numbered another way."""
    if words and known and set(words).isdisjoint(known):
        raise InputError(
            f"{where}: its {kind} ({some(words)}) have no word in common with those of {other} "
            f"({some(list(known))}); spell them alike"
        )


def lookup(words: Iterable[str], known: Sequence[str]) -> np.ndarray:
    """The index of each word in `known`, or -1."""
    indices = {word: index for index, word in enumerate(known)}
    return np.array([indices.get(word, -1) for word in words], dtype=np.int32)


def mirror(predicate: str) -> str:
    """The predicate that holds once the photo is flipped: left and right change places."""
    other = {"left": "right", "right": "left"}
    return " ".join(other.get(word, word) for word in predicate.split(" "))
