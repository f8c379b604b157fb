"""`ovsgt to-label-studio` and `from-label-studio`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ovsgt.cli.options import WORDS
from ovsgt.core.errors import exit_on_error, printable


def to_label_studio(
    graphs: Annotated[Path, typer.Argument(metavar="GRAPHS.jsonl")],
    photos: Annotated[Path, typer.Argument(metavar="PHOTO_FOLDER")],
    out: Annotated[Path, typer.Option(help="Write tasks.json and config.xml here.")],
    objects: Annotated[str | None, typer.Option(help=f"More names to offer. {WORDS}")] = None,
    predicates: Annotated[str | None, typer.Option(help=f"More predicates. {WORDS}")] = None,
) -> None:
    """Turn graphs into Label Studio's tasks, with the config that shows them."""
    from ovsgt.data import label_studio
    from ovsgt.data.word_lists import read_words

    with exit_on_error():
        more = ([] if text is None else read_words(text) for text in (objects, predicates))
        label_studio.to_label_studio(graphs, photos, out, *more)
    config, tasks = out / label_studio.CONFIG, out / label_studio.TASKS
    for line in (
        "Start Label Studio so that it serves your photos:",
        "  LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT="
        f"{shlex.quote(str(photos.resolve().parent))} label-studio",
        f"Create a project with {config} as its custom template, and import {tasks}.",
        f"In its settings, add {photos.resolve()} as a storage of local files. Don't sync it.",
    ):
        print(printable(line))


def from_label_studio(
    export: Annotated[Path, typer.Argument(metavar="EXPORT.json")],
    out: Annotated[Path, typer.Option(help="The JSONL file to write.")],
) -> None:
    """Turn what Label Studio exported into graphs."""
    from ovsgt.data import label_studio

    with exit_on_error():
        done, tasks = label_studio.from_label_studio(export, out)
    print(printable(f"Wrote {out}, with the {done:,} of {tasks:,} tasks that are annotated."))
