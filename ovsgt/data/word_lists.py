"""Lists of phrases, as people type and save them."""

import os
import re
import unicodedata
from pathlib import Path

import msgspec

from ovsgt.core.errors import InputError
from ovsgt.core.words import vocabulary
from ovsgt.runtime.files import open_text

_SEPARATORS = r"[,;|\t\r\n、]"
_COMMENT = re.compile(r"^[ \t]*(#|//|```).*", re.MULTILINE)
_HEADING = re.compile(r"((predicate|relation|relationship|phrase|name)s?|objects|labels|classes):?")
_FILE_NAME = re.compile(r"\w\.[a-z]\w{1,4}$", re.IGNORECASE)
_NOT_A_PHRASE = re.compile(r'[][{}=:"\\\x00-\x1f\ud800-\udfff\ufffd]')


def split(text: str, where: object) -> list[str]:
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
