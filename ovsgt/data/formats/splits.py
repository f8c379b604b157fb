"""Which file holds which split, so that none is passed over."""

import re
from collections.abc import Sequence
from pathlib import Path

from ovsgt.core.errors import InputError
from ovsgt.core.scenes import SPLITS, TEST, TRAIN, VALIDATION
from ovsgt.data.formats.part import Part

SPELLINGS = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}
_HINTS = SPELLINGS | dict.fromkeys(["eval", "evaluation", "holdout", "heldout"], TEST)
_HINT = re.compile(rf"(?<![a-z])({'|'.join(_HINTS)})(set|data|split|val|dev)?(?![a-z])")
_DATA = re.compile(r"\.(jsonl?|ndjson|txt|[ct]sv|h5|parquet|zip|tar|[gx]z)$")
_COMPANION = re.compile(r"^\.|metadata|questions|predictions|results|metrics")


def split_files(root: Path, template: str, unsplit: str | None = None) -> dict[int, Path]:
    """Each split's file: `template` with a spelling of the split for its {}, in any case.

    The file `unsplit` stands for train.
    """
    name, _, below = template.partition("/")
    wanted = {name.format(word).lower(): (split, below) for word, split in SPELLINGS.items()}
    if unsplit:
        wanted[unsplit] = TRAIN, ""
    files: dict[int, Path] = {}
    for entry in sorted(root.iterdir()):
        if entry.name.lower() in wanted:
            split, below = wanted[entry.name.lower()]
            if (path := entry / below).is_file() and files.setdefault(split, path) != path:
                raise InputError(
                    f"{files[split]} and {path}: both are the {SPLITS[split]} split; "
                    "merge them, or move one away"
                )
    return dict(sorted(files.items()))


def check_all_read(root: Path, parts: Sequence[Part], layout: str) -> None:
    """Refuse what is named like a split but was not read, be it a lacking split or more of one."""
    source, given = parts[0].source, {part.split for part in parts}
    read = {part.source.relative_to(root).parts[0] for part in parts}
    read |= {photo.partition("/")[0] for part in parts for photo in part.photos}
    for entry in sorted(root.iterdir()):
        name = entry.name.lower()
        hint = _HINT.search(name)
        if not hint or entry.name in read or _COMPANION.search(name):
            continue
        lacking = _HINTS[hint[1]] not in given and (entry.is_dir() or _DATA.search(name))
        if lacking or name.endswith(source.suffix.lower()) or (entry / source.name).is_file():
            raise InputError(
                f"{entry}: named like a split, but this format reads only {layout}; "
                "put its images there, or move it away"
            )
