"""One page for all photos, which needs no network and no server."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ovsgt.data.formats.records import Record
from ovsgt.viz.drawing import MOST_DRAWN, colour
from ovsgt.viz.scene_graph import SceneGraph

DATA = re.compile(rb'(?<=<script id="data" type="application/json">)[^<]*')


FOLDER = Path(__file__).parent / "page_parts"


class _Photo(Record):
    stem: str


class _Data(msgspec.Struct):
    photos: list[_Photo]


def template() -> bytes:
    """The page with its style and scripts, and a gap for the data."""
    page = (FOLDER / "page.html").read_bytes()
    return re.sub(rb"{{(\w+\.\w+)}}", lambda gap: (FOLDER / gap[1].decode()).read_bytes(), page)


def render_page(records: Sequence[Record], stems: Sequence[str]) -> bytes:
    """`stems` name the photos' files in `thumbnails/` and `pictures/`."""
    graphs = map(SceneGraph.from_record, records)
    photos = [graph.to_dict() | {"stem": stem} for graph, stem in zip(graphs, stems, strict=True)]
    colours = list(map(colour, range(max([MOST_DRAWN, *(len(r.objects) for r in records)]))))
    data = json.dumps({"photos": photos, "colours": colours}, separators=(",", ":"))
    # With "<" escaped, no name can end the script element that holds it.
    return template().replace(b"{{data}}", data.replace("<", r"\u003c").encode())


def read_page(page: bytes) -> dict[str, Record]:
    """The records that a page shows, by stem. A page that isn't ours has none."""
    try:
        photos = msgspec.json.decode(b"".join(DATA.findall(page)), type=_Data).photos
    except msgspec.DecodeError:
        return {}
    return {photo.stem: SceneGraph.from_record(photo).to_record() for photo in photos}
