"""One spelling for each object name and predicate."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from ovsgt.core.errors import InputError, some
from ovsgt.runtime.files import open_text

MAX_WORDS = 100_000
MAX_WORD_LENGTH = 200

_SEPARATORS = r"[,;|\t\r\n、]"
_COMMENT = re.compile(r"^[ \t]*(#|//|```).*", re.MULTILINE)
_HEADING = re.compile(r"(predicate|relation|relationship|phrase)s?:?")
_FILE_NAME = re.compile(r"\w\.[a-z]\w{1,4}$", re.IGNORECASE)
_NOT_A_PHRASE = re.compile(r'[][{}=:"\\\x00-\x1f\ud800-\udfff\ufffd]')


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


def split(text: str, where: object = "predicates") -> list[str]:
    """The phrases of a JSON list, or of text parted by commas, semicolons, tabs or line ends."""
    text = _COMMENT.sub("", text.lstrip("\ufeff"))
    if text.lstrip().startswith(("[", "{")):
        try:
            phrases = vocabulary(msgspec.json.decode(text, type=list[str]), where)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(
                f'{where}: not a JSON list of phrases ({error}); write ["riding", "on"]'
            ) from None
    else:
        phrases = _plain_list(text, where)
    if not phrases:
        raise InputError(f"{where}: the list is empty; give at least one phrase")
    return phrases


def _plain_list(text: str, where: object) -> list[str]:
    text = unicodedata.normalize("NFKC", text)
    cells = (cell.strip().strip("\"'“”‘’*•") for cell in re.split(_SEPARATORS, text))
    phrases = vocabulary(cells, where)
    if len(phrases) > 1 and _HEADING.fullmatch(phrases[0]):
        del phrases[0]
    numbers = [phrase for phrase in phrases if re.fullmatch(r"[\d. ]+", phrase)]
    numbered = len(phrases) > 1 and all(re.match(r"\d+[.)]? ", phrase) for phrase in phrases)
    if numbered or 0 < len(numbers) < len(phrases):
        raise InputError(
            f"{where}: {(numbers or phrases)[0]!r} looks like a table's number; "
            "give the phrases alone, or as a JSON list"
        )
    for phrase in phrases:
        if _FILE_NAME.search(phrase) or _NOT_A_PHRASE.search(phrase):
            raise InputError(
                f"{where}: {phrase!r} does not look like a phrase; "
                "give one phrase a line, or a JSON list"
            )
    return phrases


def read_words(source: str | Path) -> list[str]:
    """Read a list in any form of `split`, given as it is or as the path of a file."""
    text = str(source)
    if os.path.isdir(text):  # noqa: PTH112 - Path raises for a list too long to be a name
        raise InputError(f"{text}: a folder; name a file, or add a comma if this is a phrase")
    if os.path.exists(text):  # noqa: PTH110
        with open_text(Path(text)) as file:
            return split(file.read(), text)
    lone = not re.search(_SEPARATORS + r"|\[", text)
    unfinished = any(os.path.exists(text + end) for end in (".txt", ".json", ".csv"))  # noqa: PTH110
    if lone and (isinstance(source, Path) or unfinished or re.search(r"[/\\]|\.\w+$", text)):
        raise InputError(
            f"{text}: no such file; check the path, or add a comma if this is a phrase"
        )
    return split(text, repr(text))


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
