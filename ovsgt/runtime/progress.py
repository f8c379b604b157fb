"""Progress bars: only for slow work, and only on a terminal."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress[T](
    items: Iterable[T] | None, label: str, *, shown: bool = True, **options: Any
) -> tqdm[T]:
    disable = None if shown else True  # None asks whether stderr is a terminal.
    return tqdm(items, label, disable=disable, delay=2, leave=False, mininterval=0.5, **options)
