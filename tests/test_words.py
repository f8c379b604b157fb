import re

import pytest

from ovsgt.core.errors import InputError
from ovsgt.data.word_lists import read_words, split


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def from_text(text):
    return split(text, "predicates")


def from_file(text):
    with open("my, words", "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        file.write(text)
    return read_words("my, words")


@pytest.mark.parametrize("read", [from_text, read_words, from_file])
@pytest.mark.parametrize(
    "text",
    [
        "riding, next to",
        "riding; next to;",
        "riding\tnext to",
        "riding，next to",
        '"riding","next to"',
        "'riding', 'next to'",
        '["Riding", "next_to"]',
        '```json\n// Mine\n["riding", "next to"]\n```',
        '\ufeff[\n  "riding",\n  "next to"\n]\n',
        "\ufeffRIDING \r\n\r\n\ufeffnext-to\rriding\r\n",
        "# Mine, so far\npredicates:\n- riding\n* next to\n",
    ],
)
def test_every_form_gives_the_same_words(read, text):
    assert read(text) == ["riding", "next to"]


@pytest.mark.parametrize("read", [from_text, read_words, from_file])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" , ", "the list is empty"),
        ("[]", "the list is empty"),
        ('["riding", "on"', "not a JSON list"),
        ('{"1": "riding", "2": "on"}', "not a JSON list"),
        ('[{"name": "riding"}]', "not a JSON list"),
        ("0\triding\n1\ton", "a table's number"),
        ("1. riding\n2. on", "a table's number"),
        ("riding: 3\non: 4", "does not look like a phrase"),
        ("a.txt,b.txt", "does not look like a phrase"),
        ("o\0n\0,\0", "does not look like a phrase"),
    ],
)
def test_what_is_no_list_of_phrases_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("path", ["word.txt", "lists/words", "~/words", "lists\\words", "words"])
def test_a_mistyped_path_is_no_phrase(tmp_path, path):
    (tmp_path / "words.txt").write_text("on")
    with pytest.raises(InputError, match=f"{re.escape(path)}: no such file"):
        read_words(path)


def test_a_folder_is_refused_and_a_comma_makes_it_a_phrase(tmp_path):
    (tmp_path / "riding").mkdir()
    with pytest.raises(InputError, match="riding: a folder"):
        read_words("riding")
    assert read_words("riding,") == ["riding"]


def test_odd_phrases_and_long_lists_are_kept():
    assert read_words("in/on, o'er, 2 feet from, 猫") == ["in/on", "o'er", "2 feet from", "猫"]
    assert read_words('["on, or near", "a.txt"]') == ["on, or near", "a.txt"]
    assert len(read_words(";".join(f"word {n}" for n in range(999)))) == 999
