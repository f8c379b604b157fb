"""One file over HTTP, going on from wherever an earlier attempt or run stopped."""

import time
from pathlib import Path

import requests
import urllib3
from filelock import FileLock

from ovsgt.core.errors import InputError
from ovsgt.runtime.progress import progress

PAUSES = 0.5, 1, 2, 4, 8  # Seconds between attempts that get no further.
TIMEOUT = 60


def unavailable(url: str, cause: str, path: Path) -> InputError:
    return InputError(
        f"{url} could not be fetched ({cause}); "
        f"get {path.name} elsewhere, put it in {path.parent}, and run this again"
    )


def transfer(url: str, path: Path) -> None:
    """Fetch `url` to `path`, which appears only when whole. A second process waits its turn."""
    part, version = (path.with_name(f"{path.name}.{end}") for end in ("partial", "version"))
    furthest = failures = 0
    with FileLock(path.with_name(".lock")):
        while not path.exists():
            try:
                _append(url, part, version)
                part.replace(path)
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                if _is_final(error):
                    raise unavailable(url, str(error).partition(" for url")[0], path) from None
                if (size := _size(part)) > furthest:
                    furthest, failures = size, 0
                if failures == len(PAUSES):
                    raise InputError(
                        f"{url}: the connection keeps failing ({type(error).__name__}); run this "
                        f"again to go on from {size / 1e6:,.0f} MB, or put the file at {path}"
                    ) from None
                time.sleep(PAUSES[failures])
                failures += 1
        version.unlink(missing_ok=True)


def _size(part: Path) -> int:
    return part.stat().st_size if part.exists() else 0


def _is_final(error: Exception) -> bool:
    """Whether the server refused in a way that asking again will not change."""
    response = getattr(error, "response", None)
    return response is not None and response.status_code not in (408, 429, *range(500, 600))


def _append(url: str, part: Path, version: Path) -> None:
    """Ask for the rest. A server that can't skip, or whose file has changed, sends it all."""
    headers = {"Accept-Encoding": "identity"}
    if start := _size(part):
        headers["Range"] = f"bytes={start}-"
        if version.exists() and (validator := version.read_text()):
            headers["If-Range"] = validator
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        total = response.headers.get("Content-Range", "").rpartition("/")[2]
        if start and response.status_code == 416:  # Nothing lies past `start`.
            if total != str(start):
                part.unlink()
                _append(url, part, version)
            return
        response.raise_for_status()
        if response.status_code != 206:
            start, total = 0, response.headers.get("Content-Length", "")
            part.write_bytes(b"")
            tag, date = (response.headers.get(name, "") for name in ("ETag", "Last-Modified"))
            version.write_text(tag if tag.startswith('"') else date)  # If-Range takes no weak tag.
        size = int(total) if total.isdigit() else None
        bar = progress(None, part.stem, initial=start, total=size, unit="B", unit_scale=True)
        with bar, part.open("ab") as file:
            while chunk := response.raw.read1(2**20, decode_content=True):
                bar.update(file.write(chunk))
    if _size(part) < (size or 0):
        raise requests.ConnectionError("the server sent only a part")
