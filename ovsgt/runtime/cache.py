"""A folder of arrays that a frozen model made. Any of it may be deleted at any time."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs
from safetensors import SafetensorError
from safetensors.numpy import load, save

from ovsgt.core.errors import InputError
from ovsgt.runtime import files

Arrays = dict[str, np.ndarray]
SMALL = 4096  # Bytes. A photo's boxes cost as much time as its features, in a fiftieth of the room.


class Cache:
    """A key is a digest of all that its arrays depend on, so no entry is ever stale."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.limit = float(os.environ.get("OVSGT_CACHE_GB", 20)) * 1e9
        except ValueError:
            raise InputError("OVSGT_CACHE_GB is no number; give the cache's size in GB") from None

    @staticmethod
    def of_user() -> Cache:
        """For work that belongs to no project."""
        return Cache(platformdirs.user_cache_path("ovsgt"))

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.safetensors"

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str) -> Arrays | None:
        """The stored arrays, unless they are missing or damaged."""
        path = self._path(key)
        with contextlib.suppress(OSError, SafetensorError):
            arrays = load(path.read_bytes())
            os.utime(path)
            return arrays
        return None

    def put(self, key: str, arrays: Arrays) -> Arrays:
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        files.write_bytes(self._path(key), save(arrays))
        return arrays

    def fetch(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """The stored arrays, which are first computed if need be."""
        return self.get(key) or self.put(key, compute())

    def trim(self) -> None:
        """Drop the entries that were used longest ago, small ones last, until the rest fit."""
        entries, total = [], 0
        for path in self.folder.glob("*/*.safetensors"):
            with contextlib.suppress(FileNotFoundError):  # Another run is trimming too.
                status = path.stat()
                entries.append((status.st_size < SMALL, status.st_mtime_ns, status.st_size, path))
        for *_, size, path in sorted(entries, reverse=True):
            total += size
            if total > self.limit:
                path.unlink(missing_ok=True)
