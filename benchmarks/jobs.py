"""What surrounds the model: reading users' boxes, the page, and Label Studio's files."""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import python, report, seconds
from ovsgt.data import label_studio
from ovsgt.data.formats import coco, jsonl
from ovsgt.data.formats.records import Object, Record, Relation
from ovsgt.prediction import glimpses
from ovsgt.prediction.box_files import read_boxes
from ovsgt.prediction.folders import find_photos
from ovsgt.prediction.meanings import SHIPPED
from ovsgt.runtime import files
from ovsgt.viz.page import render_page
from tests.browser import chromium

BOXES, RELATIONS, SIDE = 12, 6, 100


def _records(count: int) -> list[Record]:
    random = np.random.default_rng(0)

    def record(n: int) -> Record:
        corners = np.sort(random.integers(0, SIDE, (BOXES, 2, 2)), axis=1).reshape(-1, 4).tolist()
        objects = [Object(label=f"thing{random.integers(150)}", box=tuple(box)) for box in corners]
        relations = [
            Relation(i, f"verb{random.integers(50)}", i + 1, 0.5) for i in range(RELATIONS)
        ]
        return Record(
            image=f"{n}.jpg", width=SIDE, height=SIDE, objects=objects, relations=relations
        )

    return list(map(record, range(count)))


def _boxes(folder: Path, records: list[Record]) -> None:
    (folder / "coco.json").write_bytes(coco.encode(records))
    (folder / "yolo").mkdir()
    for record in records:
        (folder / "yolo" / record.image).with_suffix(".txt").write_text("0 .5 .5 .2 .2\n" * BOXES)
    photos = find_photos([folder / "photos"], print)
    for name in "graphs.jsonl", "coco.json", "yolo":

        def read(source: Path) -> None:
            list(map(read_boxes(source, None, photos).of, photos))

        report(f"--boxes {name}", f"{seconds(partial(read, folder / name)):.2f} s")


def _page(folder: Path, records: list[Record]) -> None:
    (page := folder / "index.html").write_bytes(render_page(records, [r.image for r in records]))
    with chromium(folder) as driver:
        driver.get("about:blank")
        report("the page, opening", f"{seconds(partial(driver.get, page.as_uri())):.2f} s")
        rest = "addCards(waiting.length); return document.body.offsetHeight"
        report(
            "the page, its other cards", f"{seconds(partial(driver.execute_script, rest)):.2f} s"
        )
        for query in "thing7", "thing7 verb3 thing", "":
            script = f"""$("query").value = {json.dumps(query)}; const start = performance.now();
                searched(); document.body.offsetHeight; return performance.now() - start"""
            report(f"the page, searching for {query!r}", f"{driver.execute_script(script):.0f} ms")


def _label_studio(folder: Path) -> None:
    write = partial(
        label_studio.to_label_studio, folder / "graphs.jsonl", folder / "photos", folder
    )
    report("to Label Studio", f"{seconds(write):.2f} s")
    tasks = (folder / label_studio.TASKS).read_text()
    (export := folder / "export.json").write_text(tasks.replace('"predictions"', '"annotations"'))
    read = partial(label_studio.from_label_studio, export, folder / "back.jsonl")
    report("from Label Studio", f"{seconds(read):.2f} s")


def _search(folder: Path, records: list[Record]) -> None:
    """The whole command, on the same graphs in the shipped model's words."""
    card, random = json.loads((SHIPPED / "model.json").read_bytes()), np.random.default_rng(0)
    for record in records:
        for item in record.objects:
            item.label = card["names"][random.integers(len(card["names"]))]
        for relation in record.relations:
            relation.predicate = card["predicates"][random.integers(len(card["predicates"]))]
    (folder / "graphs.jsonl").write_bytes(jsonl.encode(records))
    names = (
        [card["names"][n] for n in random.integers(len(card["names"]), size=80)] for _ in records
    )
    glimpsed = {r.image: dict.fromkeys(some, 0.1) for r, some in zip(records, names, strict=True)}
    files.save(folder / glimpses.FILE, glimpses.Glimpses.of(glimpsed))
    report("ovsgt search", python(folder, "ovsgt", "search", ".", "dog, on, sofa"))


def measure(count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, records = Path(name), _records(count)
        (folder / "graphs.jsonl").write_bytes(jsonl.encode(records))
        (folder / "photos").mkdir()
        Image.new("RGB", (SIDE, SIDE)).save(folder / "photo.jpg")
        for record in records:
            shutil.copy(folder / "photo.jpg", folder / "photos" / record.image)
        _boxes(folder, records)
        _label_studio(folder)
        _page(folder, records)
        _search(folder, records)
