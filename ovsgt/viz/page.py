"""One page for all photos, which needs no network and no server."""

import json
from collections.abc import Sequence
from pathlib import Path

from ovsgt.data.formats.records import Record
from ovsgt.viz.drawing import COLOURS
from ovsgt.viz.scene_graph import SceneGraph


def render_page(records: Sequence[Record], stems: Sequence[str]) -> bytes:
    """`stems` name the photos' files in `thumbnails/` and `pictures/`."""
    graphs = map(SceneGraph.from_record, records)
    photos = [
        g.to_dict() | {"names": g.names(), "stem": s} for g, s in zip(graphs, stems, strict=True)
    ]
    # With "<" escaped, no name can end the script element that holds it.
    data = json.dumps({"photos": photos, "colours": COLOURS}, separators=(",", ":")).replace(
        "<", r"\u003c"
    )
    return Path(__file__).with_suffix(".html").read_bytes().replace(b"{{data}}", data.encode())
