"""A last line by which a picture or a page proves, wherever it lies, that it is as we wrote it."""

import hashlib
from pathlib import Path


def _seal(content: bytes) -> bytes:
    return b"<!-- ovsgt %b -->\n" % hashlib.sha256(content).hexdigest()[:16].encode()


def sealed(content: bytes) -> bytes:
    """Browsers take the seal for a comment, and readers of JPEG stop before it."""
    return content + _seal(content)


def is_sealed(path: Path) -> bool:
    try:
        content = path.read_bytes()
    except OSError:
        return False
    return content == sealed(content[: -len(_seal(b""))])
