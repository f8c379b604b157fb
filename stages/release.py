"""Runs first after an upgrade, to ask for `ovsgt init .` before DVC misses a module that moved."""

from ovsgt.core.errors import exit_on_error
from ovsgt.project import release

if __name__ == "__main__":
    with exit_on_error():
        release.check()
