"""Bringing a release's changes into files that the user may have edited.

Each merge reads three versions: the user's, the `old` one that they began with, and the `new` one.
Where the user and the release changed the same thing, the user's stays.
"""

import io
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML


def dump(values: Any) -> str:
    yaml = YAML()
    yaml.width = 10_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.dump(values, text := io.StringIO())
    return text.getvalue()


def lines(users: str, old: str, new: str) -> str:
    """For lists in which a later line wins: ours that the user didn't delete, then their own."""
    theirs, before, ours = (text.splitlines() for text in (users, old, new))
    kept = [line for line in ours if line in theirs or line not in before]
    own = [line for line in theirs if not line or line not in before + ours]
    return "\n".join(kept + own).rstrip() + "\n"


def with_comments(merged: str, users: str, old: str) -> str:
    """A comment goes when the entry before it does. Put such comments of the user's at the end."""
    comments = re.findall(r"(?<!\S)#.*", users)
    return merged + "".join(f"{c}\n" for c in comments if c not in merged and c not in old)


def params(users: Any, old: Any, new: Any) -> None:
    """Add the params that are missing, and drop retired ones that were never set."""
    for key in [key for key in users if key in old and key not in new and users[key] == old[key]]:
        del users[key]
    for key, value in new.items():
        if key not in users:
            _adopt(users, new, key)
        elif isinstance(value, dict) and isinstance(users[key], dict):
            params(users[key], old.get(key, {}), value)


def mapping(users: Any, old: Any, new: Any, where: str = "") -> Iterator[str]:
    """Change `users` as `old` changed into `new`. Yields a line for each conflict."""
    for key in [key for key in old if key in users and key not in new]:
        if users[key] == old[key]:
            del users[key]
        else:
            yield f"kept your {where}{key}, which this release no longer has"
    for key, ours in new.items():
        if key not in users:
            if key not in old:
                _adopt(users, new, key)
            elif ours != old[key]:
                yield f"left out {where}{key}, which you removed and this release changes"
            continue
        versions = [users[key], old.get(key, [] if isinstance(ours, list) else None), ours]
        if ours in versions[:2]:
            continue
        if key == "cmd" and any(isinstance(version, list) for version in versions):
            versions = [v if isinstance(v, list) else v.splitlines() for v in versions]
            users[key] = versions[0]
        if all(isinstance(version, dict) for version in versions):
            yield from mapping(versions[0], versions[1], ours, f"{where}{key}.")
        elif all(isinstance(version, list) for version in versions):
            yield from _sequence(versions[0], versions[1], versions[2], f"{where}{key}.")
        elif versions[0] == versions[1]:
            users[key] = ours
        else:
            yield f"kept your {where}{key}, where this release has another"


def _sequence(users: Any, old: Any, new: Any, where: str) -> Iterator[str]:
    """An item goes by its name, be it `path` or `path: options`."""

    def by_name(items: Any) -> dict[Any, Any]:
        return {next(iter(item)) if isinstance(item, dict) else item: item for item in items}

    before, ours, index = by_name(old), by_name(new), 0
    for name, item in by_name(users).items():
        if name in before and name not in ours:
            users.remove(item)
            if item != before[name]:
                yield f"removed {where}{item}, which this release no longer has there"
    for name, item in ours.items():
        if (theirs := by_name(users).get(name)) is not None:
            index = users.index(theirs) + 1
            if theirs == before.get(name):
                users[index - 1] = item
            elif item not in (theirs, before.get(name)):
                yield f"kept your {where}{name}, where this release has another"
        elif name not in before:
            users.insert(index, item)
            index += 1
        else:  # The user removed it, or rewrote it in its place.
            index = min(index + 1, len(users))


def _adopt(users: Any, new: Any, key: Any) -> None:
    """Copy an entry with its comment, to follow the entry that it follows in `new`."""
    earlier = [k for k in list(new)[: list(new).index(key)] if k in users]
    users.insert(list(users).index(earlier[-1]) + 1 if earlier else 0, key, new[key])
    if key in new.ca.items:
        users.ca.items[key] = new.ca.items[key]
