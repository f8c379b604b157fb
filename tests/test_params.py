from pathlib import Path
from typing import Literal

import pytest

from ovsgt.core.errors import InputError
from ovsgt.core.params import Count, params, parse
from stages.common import read_params


@params
class Inner:
    width: Count
    words: float | list[str] = 0


@params
class Outer:
    inner: Inner | None = None
    others: list[Inner] | Literal["none"] = "none"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"inner": {}}, "card.inner.width is missing"),
        ({"inner": {"width": 1, "depth": 2}}, "card.inner.depth is unknown"),
        ({"inner": {"width": 1, "words": "x"}}, "card.inner.words is 'x'"),
        ({"others": [{"width": 1}, {"width": 0}]}, "card.others.1.width is 0"),
    ],
)
def test_a_nested_mistake_is_named_by_its_full_key(values, message):
    with pytest.raises(InputError, match=message):
        parse(Outer, values, "card")


def test_params_are_read_as_dvc_reads_them_and_defaults_fill_the_gaps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("params.yaml").write_text("mine: 1\na: {width: 1}\nb: {width: 1, words: [on, no]}\n")
    assert read_params(Inner, "a") == Inner(width=1)
    assert read_params(Inner, "b").words == ["on", "no"]
    assert read_params(Outer, "absent") == Outer()
