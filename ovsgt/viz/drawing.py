"""The picture of a scene graph: boxes and arrows on the photo, and the graph beside it."""

import colorsys
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from ovsgt.core.errors import printable
from ovsgt.data.formats.records import Record, Relation

COLOURS = [  # White text on each has a contrast of at least 4.5.
    "#0072b2",
    "#b84e00",
    "#007a57",
    "#b0478a",
    "#7a5195",
    "#8a6700",
    "#c1272d",
    "#3b7d8c",
    "#5a7d1e",
    "#6b4f3a",
]
INK, PAPER, FAINT = "#1f2933", "#ffffff", "#7b8794"
FONT = Path(__file__).parent / "font" / "DejaVuSans.ttf"
MOST_DRAWN = 24  # Of relations, and of objects besides theirs.
LONGEST_TEXT = 32
SCALE = 2  # Drawn large and then reduced, for smooth lines. The lengths below are drawn pixels.
FRAME = 1700, 1200
LIST_WIDTH = 560
MARGIN, ROW, TAG, PAD, LINE, HEAD = 36, 64, 44, 14, 5, 22

Point = tuple[float, float]
Rectangle = tuple[float, float, float, float]


@cache
def _font() -> ImageFont.FreeTypeFont:
    """DejaVu Sans, for its accents and alphabets. Pillow's own font has ASCII only."""
    return ImageFont.truetype(FONT, 27)


def _shorten(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 3] + "..."


def _width(text: str) -> float:
    return _font().getlength(text) + 2 * PAD


def _around(centre: Point, text: str) -> Rectangle:
    half = _width(text) / 2
    return centre[0] - half, centre[1] - TAG / 2, centre[0] + half, centre[1] + TAG / 2


def _tag(pen: ImageDraw.ImageDraw, box: Rectangle, text: str, fill: str, ink: str) -> None:
    pen.rounded_rectangle(box, 10, fill=fill, outline=ink if fill == PAPER else None, width=2)
    pen.text(((box[0] + box[2]) / 2, (box[1] + box[3]) / 2), text, ink, _font(), anchor="mm")


def _arrow(pen: ImageDraw.ImageDraw, points: Sequence[Point], colour: str, width: int) -> None:
    """A white rim keeps it visible on any photo."""
    (x0, y0), (x, y) = points[-2:]
    angle, length = math.atan2(y - y0, x - x0), HEAD + 2 * width
    barbs = [
        (x - length * math.cos(angle + a), y - length * math.sin(angle + a)) for a in (-0.45, 0.45)
    ]
    neck = (barbs[0][0] + barbs[1][0]) / 2, (barbs[0][1] + barbs[1][1]) / 2
    for ink, thickness in (PAPER, width + 5), (colour, width):
        pen.line([*points[:-1], neck], ink, thickness, joint="curve")
    pen.polygon([(x, y), *barbs], colour, outline=PAPER, width=3)


def _rim(box: Rectangle, towards: Point) -> Point:
    """Where the line from a tag's centre to a point leaves the tag."""
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    dx, dy = towards[0] - x, towards[1] - y
    reach = max(abs(dx) / (box[2] - x + 4), abs(dy) / (box[3] - y + 4), 1)
    return x + dx / reach, y + dy / reach


class Tags:
    """Finds room for tags inside a frame, so that no text covers another."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self.taken: list[Rectangle] = []

    def place(self, text: str, wishes: Iterable[Point], gap: float) -> Rectangle | None:
        """Take the first wished-for centre that has `gap` of clear space around it."""
        half = _width(text) / 2
        for x, y in wishes:
            x, y = (
                min(max(x, half), self.size[0] - half),
                min(max(y, TAG / 2), self.size[1] - TAG / 2),
            )
            box = _around((x, y), text)
            if not any(
                box[0] - gap < t[2]
                and t[0] < box[2] + gap
                and box[1] - gap < t[3]
                and t[1] < box[3] + gap
                for t in self.taken
            ):
                self.taken.append(box)
                return box
        return None


def _spiral(x: float, y: float) -> Iterator[Point]:
    for step in range(300):
        radius = 22 * math.sqrt(step)
        yield x + radius * math.cos(2.4 * step), y + radius * math.sin(2.4 * step)


def _ends(relations: list[Relation]) -> list[int]:
    return list(dict.fromkeys(node for r in relations for node in (r.subject, r.object)))


def _area(box: Rectangle) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _overlay(
    photo: Image.Image,
    boxes: dict[int, Rectangle],
    relations: list[Relation],
    names: Mapping[int, str],
) -> None:
    """Each arrow runs from its subject's tag, through its predicate's, to its object's."""
    pen, tags, homes = ImageDraw.Draw(photo), Tags(photo.size), {}
    related = _ends(relations)
    for node, box in reversed(boxes.items()):
        pen.rectangle(box, outline=colour(node), width=LINE if node in related else LINE // 2)
    for node in sorted(boxes, key=lambda n: (n not in related, _area(boxes[n]))):
        (x1, y1, x2, y2), half = boxes[node], _width(names[node]) / 2
        corners = [(x, y) for y in (y1 - TAG / 2, y2 + TAG / 2) for x in (x1 + half, x2 - half)]
        home = tags.place(names[node], corners, 3 * TAG) or tags.place(names[node], corners, TAG)
        if home := home or tags.place(names[node], _spiral(*corners[0]), 6):
            homes[node] = home

    captions = []
    for r in relations:
        if r.subject in homes and r.object in homes:
            a, b = homes[r.subject], homes[r.object]
            middle = (a[0] + a[2] + b[0] + b[2]) / 4, (a[1] + a[3] + b[1] + b[3]) / 4
            if spot := tags.place(r.predicate, _spiral(*middle), 2 * HEAD):
                via = (spot[0] + spot[2]) / 2, (spot[1] + spot[3]) / 2
                _arrow(pen, [_rim(a, via), via, _rim(b, via)], INK, LINE)
                captions.append((spot, r.predicate))
    for box, text in captions:
        _tag(pen, box, text, PAPER, INK)
    for node, box in homes.items():
        _tag(pen, box, names[node], colour(node), PAPER)


@dataclass
class Branch:
    """A node of the graph laid out as a forest. An edge that closes a cycle ends in a copy."""

    node: int
    depth: int
    row: int
    relation: Relation | None = None
    parent: Branch | None = None


def forest(relations: list[Relation]) -> list[Branch]:
    """Grow trees from the best-connected nodes. Every leaf has a row of its own."""
    branches: list[Branch] = []
    left, grown = list(relations), set()

    def grow(branch: Branch) -> None:
        branches.append(branch)
        if branch.node not in grown:
            grown.add(branch.node)
            mine = [r for r in left if branch.node in (r.subject, r.object)]
            left[:] = [r for r in left if branch.node not in (r.subject, r.object)]
            for number, r in enumerate(mine):
                row = branches[-1].row + (number > 0)
                grow(Branch(r.subject + r.object - branch.node, branch.depth + 1, row, r, branch))

    while left:
        ends = [r.subject for r in left] + [r.object for r in left]
        grow(Branch(max(ends, key=ends.count), 0, branches[-1].row + 1 if branches else 0))
    return branches


def _diagram(relations: list[Relation], names: list[str], note: str) -> Image.Image:
    branches = forest(relations)

    def caption(r: Relation | None) -> str:
        return (
            "" if r is None else r.predicate if r.score is None else f"{r.predicate}  {r.score:.2f}"
        )

    lefts, rights = [], [MARGIN - 2.0 * ROW]
    for depth in range(max((b.depth for b in branches), default=-1) + 1):
        column = [b for b in branches if b.depth == depth]
        lefts.append(
            rights[-1] + 2 * ROW + max(_font().getlength(caption(b.relation)) for b in column)
        )
        rights.append(lefts[-1] + max(_width(names[b.node]) for b in column))
    rows = (branches[-1].row + 1 if branches else 0) + bool(note)
    size = round(max(rights[-1], MARGIN + _width(note))) + MARGIN, rows * ROW + 2 * MARGIN
    image = Image.new("RGB", size, PAPER)
    pen = ImageDraw.Draw(image)

    def home(b: Branch) -> Rectangle:
        return _around(
            (lefts[b.depth] + _width(names[b.node]) / 2, MARGIN + (b.row + 0.5) * ROW),
            names[b.node],
        )

    for b in branches:
        if b.parent and b.relation:
            (_, top, start, _), (end, y, _, _) = home(b.parent), home(b)
            fork, y, top = rights[b.depth] + 0.4 * ROW, y + TAG / 2, top + TAG / 2
            pen.line([(start, top), (fork, top), (fork, y)], FAINT, 3)
            span = [(fork, y), (end, y)]
            _arrow(pen, span if b.relation.object == b.node else span[::-1], FAINT, 3)
            middle = (fork + end) / 2, y
            pen.rectangle(_around(middle, caption(b.relation)), PAPER)
            pen.text(middle, caption(b.relation), INK, _font(), anchor="mm")
        _tag(pen, home(b), names[b.node], colour(b.node), PAPER)
    pen.text((MARGIN, size[1] - MARGIN - ROW / 2), note, FAINT, _font(), anchor="lm")
    return image


def _others(nodes: list[int], names: list[str], title: str, width: int) -> Image.Image:
    """Tags under a title, in rows that wrap."""
    width = max(width, *(math.ceil(_width(names[node])) + 2 * MARGIN for node in nodes))
    x, y, homes = float(MARGIN), 1.5 * ROW, {}
    for node in nodes:
        length = _width(names[node])
        if x + length > width - MARGIN:
            x, y = MARGIN, y + TAG + PAD
        homes[node] = _around((x + length / 2, y), names[node])
        x += length + PAD
    image = Image.new("RGB", (width, round(y + TAG / 2) + MARGIN), PAPER)
    pen = ImageDraw.Draw(image)
    pen.text((MARGIN, ROW / 2), title, FAINT, _font(), anchor="lm")
    for node, home in homes.items():
        _tag(pen, home, names[node], colour(node), PAPER)
    return image


def colour(node: int) -> str:
    """Beyond the list, hues go round by the golden angle, at two levels of luminance."""
    if node < len(COLOURS):
        return COLOURS[node]
    red, green, blue = linear = colorsys.hsv_to_rgb(node * 0.382 % 1, 0.97, 1)
    gain = min((0.17, 0.08)[node % 2] / (0.2126 * red + 0.7152 * green + 0.0722 * blue), 1)
    return "#" + bytes(round(255 * (gain * part) ** (1 / 2.2)) for part in linear).hex()


def _legible(relations: list[Relation]) -> list[Relation]:
    return [
        Relation(r.subject, _shorten(printable(r.predicate)), r.object, r.score)
        for r in relations[:MOST_DRAWN]
    ]


def layer(record: Record, size: tuple[int, int]) -> Image.Image:
    """A frame's boxes and arrows on a clear ground. Each track keeps its colour."""
    zoom = max(FRAME) / max(size)
    image = Image.new("RGBA", (round(size[0] * zoom), round(size[1] * zoom)))
    zoom = image.width / (record.width or 1)
    tracks = [int(item.track or 0) for item in record.objects]
    names, boxes = {}, {}
    for track, item in zip(tracks, record.objects, strict=True):
        x1, y1, x2, y2 = item.box
        names[track] = f"{_shorten(printable(item.label or ''))} {track}"
        boxes[track] = x1 * zoom, y1 * zoom, x2 * zoom, y2 * zoom
    relations = [
        Relation(tracks[r.subject], r.predicate, tracks[r.object])
        for r in _legible(record.relations)
    ]
    _overlay(image, boxes, relations, names)
    return image.resize(size, Image.Resampling.BILINEAR)


def draw(record: Record, names: list[str], photo: Image.Image | None) -> Image.Image:
    """The best relations and the other objects. Without a photo, the boxes lie on grey."""
    width, height = record.width or 1, record.height or 1
    zoom = min(FRAME[0] / width, FRAME[1] / height)
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    # A strip of a panorama or a sliver gets a margin, so that its tags have room.
    scene = Image.new("RGB", (max(size[0], FRAME[0] // 3), max(size[1], FRAME[1] // 3)), PAPER)
    scene.paste(
        photo.resize(size, Image.Resampling.BILINEAR, reducing_gap=2) if photo else "#e4e7eb",
        (0, 0, *size),
    )

    names = list(map(_shorten, names))
    relations = _legible(record.relations)
    related = _ends(relations)
    others = [node for node in range(len(names)) if node not in related]
    corners = {node: record.objects[node].box for node in related + others[:MOST_DRAWN]}
    boxes = {
        n: (x1 * zoom, y1 * zoom, x2 * zoom, y2 * zoom) for n, (x1, y1, x2, y2) in corners.items()
    }
    _overlay(scene, boxes, relations, dict(enumerate(names)))
    more = len(record.relations) - len(relations)
    note = f"and {more} more" if more else "" if relations else "no relations found"
    panels = [_diagram(relations, names, note)]
    if others:
        title = "other objects" if relations else "objects"
        title += f" ({MOST_DRAWN} of {len(others)})" if len(others) > MOST_DRAWN else ""
        panels.append(_others(others[:MOST_DRAWN], names, title, max(panels[0].width, LIST_WIDTH)))

    side = max(panel.width for panel in panels), sum(panel.height for panel in panels)
    picture = Image.new("RGB", (scene.width + side[0], max(scene.height, side[1])), PAPER)
    picture.paste(scene, (0, (picture.height - scene.height) // 2))
    top = (picture.height - side[1]) // 2
    for panel in panels:
        picture.paste(panel, (scene.width, top))
        top += panel.height
    return picture.reduce(SCALE)


def side_by_side(panels: dict[str, Image.Image]) -> Image.Image:
    """Pictures in a row, each under its title."""
    width, height = sum(p.width for p in panels.values()), max(p.height for p in panels.values())
    sheet, left = Image.new("RGB", (width, height + ROW), PAPER), 0
    for title, panel in panels.items():
        ImageDraw.Draw(sheet).text((left + PAD, ROW / 2), printable(title), INK, _font(), "lm")
        sheet.paste(panel, (left, ROW))
        left += panel.width
    return sheet


def stacked(pictures: Sequence[Image.Image]) -> Image.Image:
    size = max(p.width for p in pictures), sum(p.height for p in pictures)
    sheet, top = Image.new("RGB", size, PAPER), 0
    for picture in pictures:
        sheet.paste(picture, (0, top))
        top += picture.height
    return sheet
