"""`ovsgt download`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ovsgt.core.errors import exit_on_error


def download(
    data_set: Literal["vrd", "gqa", "vg150", "vg"],
    to: Annotated[Path | None, typer.Option(help="[default: a folder of that name, here]")] = None,
    photos: Annotated[bool, typer.Option(help="Without photos, only PredCls can run.")] = True,
) -> None:
    """Fetch a public data set into a folder that data.root accepts."""
    from ovsgt.data.download import DATA_SETS, size, store_of
    from ovsgt.data.download import download as fetch_all

    folder = (to or Path(data_set)).resolve()
    sources = [source for source in DATA_SETS[data_set] if photos or not source.photos]
    print(f"{data_set} is {size(sources)}, and takes as much again once unpacked.", flush=True)
    with exit_on_error():
        fetch_all(sources, folder)
    print(f"Done. You may delete {store_of(folder)}. In params.yaml or with -S, set")
    print(f"  data.root={folder}")
    if not any(source.photos for source in sources):
        print("  data.missing_photos=allow")
