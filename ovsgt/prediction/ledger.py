"""What an output folder holds, and where the photos are now.

Each finished photo is added to a journal in `.cache`. The page holds the same records, so either
restores the other.
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from ovsgt.core.errors import InputError
from ovsgt.data.formats.records import Record
from ovsgt.prediction import pictures
from ovsgt.runtime import files
from ovsgt.viz.page import read_page

CACHE, PAGE = ".cache", "index.html"
JOURNAL = Path(CACHE, "journal.jsonl")


class Entry(msgspec.Struct):
    """One finished photo. Version 0.2.0 wrote the first four fields, in a file named by `stem`."""

    path: str
    root: str  # The folder that the user named, or the photo's own.
    key: str  # A digest of all that its graph depends on.
    record: Record
    stem: str = ""  # Of its pictures.
    content: str = ""  # A digest of the photo.
    home: str = ""  # Where the output folder was.
    glimpsed: dict[str, float] = {}

    def line(self) -> bytes:
        """Only the standard library's JSON carries paths that aren't UTF-8."""
        return json.dumps(msgspec.to_builtins(self)).encode() + b"\n"


def _entries(path: Path) -> Iterator[Entry]:
    """Whatever can still be read."""
    with suppress(OSError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError, msgspec.ValidationError):
                entry = msgspec.convert(json.loads(line), Entry)
                entry.stem = entry.stem or path.stem
                yield entry


def _single_entries(folder: Path) -> list[Path]:
    return list((folder / CACHE).glob(f"*-{'[0-9a-f]' * 8}.json"))


def _journalled(folder: Path) -> dict[str, Entry]:
    sources = *_single_entries(folder), folder / JOURNAL
    return {entry.stem: entry for source in sources for entry in _entries(source)}


def shown(folder: Path) -> dict[str, Record]:
    """The records on the folder's page, by stem."""
    return read_page((folder / PAGE).read_bytes()) if (folder / PAGE).is_file() else {}


def stems_in(folder: Path) -> set[str]:
    return {*_journalled(folder), *shown(folder)}


def _root(entries: Iterable[Entry]) -> Path:
    return Path(os.path.commonpath([entry.root for entry in entries]))


def _start(journal: dict[str, Entry], page: dict[str, Record]) -> str | None:
    """The folder that the page's names start from, as told by a photo that both list."""
    for stem in sorted(page.keys() & journal.keys()):
        path = Path(journal[stem].path)
        for above in path.parents:
            if files.utf8(path.relative_to(above).as_posix()) == page[stem].image:
                return str(above)
    return None


class Ledger:
    def __init__(self, folder: Path, photos: Sequence[Path], root: Path) -> None:
        """Open the folder's ledger for a run over `photos`, which lie below `root`."""
        self.folder = folder
        self.entries = self._recover(photos, root)
        self._follow_strays(photos)
        files.write_bytes(folder / JOURNAL, b"".join(e.line() for e in self.entries.values()))
        for path in _single_entries(folder):
            if any(_entries(path)):
                path.unlink()

    def add(self, entry: Entry) -> None:
        (self.folder / CACHE).mkdir(exist_ok=True)
        with (self.folder / JOURNAL).open("ab") as journal:
            journal.write(entry.line())
        self.entries[Path(entry.path)] = entry

    def records(self) -> dict[str, Record]:
        """By stem, and each named by its photo's path below the folder that holds them all."""
        entries = sorted(self.entries.values(), key=lambda entry: entry.path)
        root = _root(entries) if entries else Path()
        for entry in entries:
            entry.record.image = files.utf8(Path(entry.path).relative_to(root).as_posix())
        return {entry.stem: entry.record for entry in entries}

    def _recover(self, photos: Sequence[Path], root: Path) -> dict[Path, Entry]:
        """Every entry of the journal and the page, at the path where its photo is now."""
        journal, page = _journalled(self.folder), shown(self.folder)
        start = _start(journal, page) or (str(_root(journal.values())) if journal else "")
        lost = [
            Entry(str(Path(start, record.image)), start, "", record, stem)
            for stem, record in page.items()
            if stem not in journal
        ]
        entries = [*lost, *journal.values()]
        was = _root(entries) if journal else None
        named = {Path(entry.path).relative_to(was or ""): entry for entry in entries}
        home = next((entry.home for entry in journal.values()), "")
        now = self._locate(named, was, home, photos, root)
        for name, entry in named.items():
            entry.path, entry.root, entry.home = str(now / name), str(now), str(self.folder)
        return {Path(entry.path): entry for entry in named.values()}

    def _locate(
        self,
        named: dict[Path, Entry],
        was: Path | None,
        home: str,
        photos: Sequence[Path],
        root: Path,
    ) -> Path:
        """The folder that the names start from. It `was` there when the output was at `home`."""
        if was and home == str(self.folder) and was.is_dir():
            return was
        carried = was
        if was and home:
            carried = Path(os.path.normpath(self.folder / os.path.relpath(was, home)))
        votes = Counter(
            above
            for photo in photos
            for above in photo.parents
            if photo.relative_to(above) in named
        )
        if carried and carried in votes:
            return carried
        for place in filter(None, [*dict(votes.most_common()), carried, root, *root.parents, was]):
            there = [(place / name, e) for name, e in named.items() if (place / name).is_file()]
            if 2 * sum(self._is_of(entry, photo) for photo, entry in there) > len(there):
                return place
        # The photos are nowhere to be seen, so others must not take their names.
        return carried or (root / "earlier" if votes else root)

    def _follow_strays(self, photos: Sequence[Path]) -> None:
        """Give a photo that has moved alone, or is reached by another link, its old entry."""
        strays = defaultdict(list)
        for path in sorted(self.entries.keys() - set(photos)):
            strays[files.utf8(path.name)].append(path)
        for photo in photos:
            if photo in self.entries or not photo.is_file():
                continue
            for path in (namesakes := strays[files.utf8(photo.name)]):
                entry = self.entries[path]
                if (not path.exists() or path.samefile(photo)) and self._is_of(entry, photo):
                    entry.path = str(photo)
                    entry.root = os.path.commonpath([entry.root, photo.parent])
                    self.entries[photo] = self.entries.pop(path)
                    namesakes.remove(path)
                    break

    def _is_of(self, entry: Entry, photo: Path) -> bool:
        """Whether the entry was made at this path, or from this content or one that looks so."""
        if entry.stem.endswith(pictures.ending(photo)):
            return True
        try:
            if entry.content:
                return entry.content == files.content_digest(photo)
            return pictures.is_thumbnail_of(pictures.paths(self.folder, entry.stem)[1], photo)
        except InputError, OSError:
            return False
