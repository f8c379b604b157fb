"""The one error that users are meant to see."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """A mistake in data, params or arguments. The message is one line: where, why and the fix."""


class ModelError(InputError):
    """A pretrained model cannot be had, so going on to the next photo would not help."""


def some(items: Sequence[object], most: int = 3) -> str:
    """List the first few items for a message: ``a, b, c and 7 more``."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End a command with one line and status 1, rather than a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        traceback.clear_frames(error.__traceback__)  # Lets go of progress bars, which then clear.
        raise SystemExit(f"error: {printable(str(error))}") from None
