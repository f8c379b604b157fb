"""One page for all photos, which needs no network and no server."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ovsgt.data.formats.records import Record
from ovsgt.viz.drawing import COLOURS
from ovsgt.viz.scene_graph import SceneGraph

DATA = re.compile(rb'(?<=<script id="data" type="application/json">)[^<]*')


class _Photo(Record):
    stem: str


class _Data(msgspec.Struct):
    photos: list[_Photo]


def render_page(records: Sequence[Record], stems: Sequence[str]) -> bytes:
    """`stems` name the photos' files in `thumbnails/` and `pictures/`."""
    graphs = map(SceneGraph.from_record, records)
    photos = [
        graph.to_dict() | {"names": graph.names(), "unrelated": graph.unrelated(), "stem": stem}
        for graph, stem in zip(graphs, stems, strict=True)
    ]
    # With "<" escaped, no name can end the script element that holds it.
    data = json.dumps({"photos": photos, "colours": COLOURS}, separators=(",", ":")).replace(
        "<", r"\u003c"
    )
    return Path(__file__).with_suffix(".html").read_bytes().replace(b"{{data}}", data.encode())


def read_page(page: bytes) -> dict[str, Record]:
    """The records that a page shows, by stem. A page that isn't ours has none."""
    try:
        photos = msgspec.json.decode(b"".join(DATA.findall(page)), type=_Data).photos
    except msgspec.DecodeError:
        return {}
    return {photo.stem: SceneGraph.from_record(photo).to_record() for photo in photos}
