"""Reading text, and writing files that are either whole or absent."""

import dataclasses
import errno
import hashlib
import json
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ovsgt.core.errors import InputError


@contextmanager
def open_text(path: Path) -> Iterator[Any]:
    """Open a user's UTF-8 file, with or without a byte-order mark."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def utf8(name: str) -> str:
    """A file's name as valid text: a byte that isn't UTF-8 is spelled as in a URL, like `%E9`."""
    return re.sub("[\ud800-\udfff]", lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", name)


def digest(value: object) -> str:
    """A short name for plain values, to key stored work by."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def stamp(path: Path) -> tuple[int, ...]:
    """What changes when a file does, without reading it. No copy can keep another's ctime."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def make_private(folder: Path) -> None:
    """Create a folder that git passes over. One that is there already is left as it is."""
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        (folder / ".gitignore").write_bytes(b"*\n")


def _beside(path: Path, suffix: str) -> Path:
    """A name that no other writer has."""
    return path.with_name(f"{path.name[:40]}.{secrets.token_hex(8)}.{suffix}")


def remove_abandoned(folder: Path) -> None:
    """Delete what killed writers left: partial files that have not grown for an hour."""
    for partial in folder.glob(f"*.{'[0-9a-f]' * 16}.partial"):
        with suppress(FileNotFoundError):
            if partial.is_file() and partial.stat().st_mtime < time.time() - 3600:
                partial.unlink()


def _replace_folder(new: Path, path: Path) -> None:
    """No rename replaces a full folder, so the old one steps aside until the new one stands."""
    old = _beside(path, "old")
    try:
        with suppress(FileNotFoundError):
            path.replace(old)
        new.replace(path)
    except BaseException as error:
        # A folder in the way is another writer's, and as whole as this one.
        if getattr(error, "errno", None) not in (errno.ENOTEMPTY, errno.EEXIST):
            if old.exists():
                old.rename(path)
            raise
    remove(old)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder to. It becomes `path` only if the block succeeds."""
    partial = _beside(path, "partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        if partial.is_dir():
            _replace_folder(partial, path)
        else:
            partial.replace(path)
    finally:
        remove(partial)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


@contextmanager
def new_hdf5(path: Path, size: int) -> Iterator[h5py.File]:
    """A file for about `size` bytes. The HDF5 library crashes if the disk fills under it."""
    remove_abandoned(path.parent)
    with atomic(path) as partial:
        if shutil.disk_usage(path.parent).free < (needed := 1.02 * size + 2**20):
            raise OSError(errno.ENOSPC, f"{path} needs {needed / 1e6:,.0f} MB; free some space")
        with h5py.File(partial, "w") as file:
            yield file


def put(file: h5py.File, **values: Any) -> None:
    """Store arrays as they are, and anything else as JSON text."""
    for name, value in values.items():
        file[name] = value if isinstance(value, np.ndarray) else json.dumps(value)


def get(file: h5py.File, name: str) -> Any:
    """Read back what `put` stored."""
    value = file[name][()]
    return json.loads(value) if isinstance(value, bytes) else value


def save(path: Path, table: Any) -> None:
    """Write a dataclass to HDF5. Equal values give equal bytes."""
    with new_hdf5(path, sum(getattr(value, "nbytes", 0) for value in vars(table).values())) as file:
        put(file, **vars(table))


def load[T](path: Path, cls: type[T]) -> T:
    """Read a dataclass from HDF5."""
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    with h5py.File(path) as file:
        return cls(**{field.name: get(file, field.name) for field in fields})
