"""Make DVC notice when a model in a folder changes: `python -m stages.watch NAME=MODEL...`.

A name on the Hub is no path, so a param such as `detector.model` cannot be a dependency. This
links to the model's files from `data/watched/NAME`, and DVC reads through the links.

The stage must have no `deps` or `params`, or the run cache would put old copies in their place.
"""

import os
import sys
from pathlib import Path

from ovsgt.core.errors import exit_on_error
from ovsgt.runtime import files

WATCHED = "model.safetensors", "config.json", "preprocessor_config.json"

if __name__ == "__main__":
    with exit_on_error():
        for name, _, model in (argument.partition("=") for argument in sys.argv[1:]):
            with files.atomic(Path("data/watched", name)) as links:
                links.mkdir()
                (links / "README").write_bytes(b"Links to the model's files, if it is a folder.\n")
                for path in filter(Path.is_file, (Path(model, file) for file in WATCHED)):
                    target = path if path.is_absolute() else os.path.relpath(path, links)
                    (links / path.name).symlink_to(target)
