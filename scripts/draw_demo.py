"""Draw the demo data set: `python scripts/draw_demo.py data/demo`.

The same two names take different predicates from scene to scene, so the names alone cannot
tell the relation. Each scene has a plain core of six objects, and then a crowd that is as untidy as
real labels are: rare predicates, synonyms, true relations left out, and a dog whose relation
depends on the way that it faces.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

WIDTH, HEIGHT, SUPERSAMPLING = 400, 300, 3
SPLITS = {"train": 160, "val": 20, "test": 40}
COLOURS = ["#d1495b", "#edae49", "#00798c", "#30638e", "#8f2d56", "#f26419"]


class Scene:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.photo = Image.new("RGB", (WIDTH * SUPERSAMPLING, HEIGHT * SUPERSAMPLING), "#cfe8f7")
        self.pen = ImageDraw.Draw(self.photo)
        self.objects: list[dict[str, Any]] = []
        self.relations: list[dict[str, object]] = []
        self.ground = rng.randint(255, 285)
        self.shape("rectangle", "#9bc97b", 0, self.ground - 30, WIDTH, HEIGHT)

    def shape(self, kind: str, colour: str, *points: float, width: int = 0) -> None:
        options = {"width": width * SUPERSAMPLING} if width else {}
        getattr(self.pen, kind)([p * SUPERSAMPLING for p in points], fill=colour, **options)

    def add(self, label: str, *box: float) -> int:
        self.objects.append({"label": label, "box": [round(side) for side in box]})
        return len(self.objects) - 1

    def relate(self, subject: int, predicate: str, other: int) -> None:
        self.relations.append({"subject": subject, "predicate": predicate, "object": other})

    def tree(self, x: float) -> int:
        top, radius = self.ground - self.rng.randint(130, 170), self.rng.randint(34, 44)
        self.shape("rectangle", "#6b4423", x - 7, top + radius, x + 7, self.ground)
        self.shape("ellipse", "#2d6a4f", x - radius, top, x + radius, top + 2.2 * radius)
        return self.add("tree", x - radius, top, x + radius, self.ground)

    def table(self, x: float, top: float) -> int:
        self.shape("rectangle", "#a47148", x - 50, top, x + 50, top + 8)
        for leg in (x - 44, x + 44):
            self.shape("line", "#7f5539", leg, top + 8, leg, self.ground, width=6)
        return self.add("table", x - 50, top, x + 50, self.ground)

    def person(self, x: float, feet: float, height: float) -> int:
        top, unit, shirt = feet - height, height / 10, self.rng.choice(COLOURS)
        for side in (-1, 1):
            self.shape(
                "line",
                "#22333b",
                x + side * unit / 2,
                top + 5 * unit,
                x + side * unit,
                feet,
                width=9,
            )
            self.shape(
                "line", shirt, x, top + 2.2 * unit, x + side * 2 * unit, top + 5 * unit, width=7
            )
        self.shape("rectangle", shirt, x - unit, top + 2 * unit, x + unit, top + 5.6 * unit)
        self.shape("ellipse", "#e0ac69", x - 0.9 * unit, top, x + 0.9 * unit, top + 2 * unit)
        return self.add("person", x - 2.2 * unit, top, x + 2.2 * unit, feet)

    def small(self, x: float, bottom: float, label: str) -> int:
        size, colour = self.rng.randint(20, 28), self.rng.choice(COLOURS)
        box = x - size / 2, bottom - size, x + size / 2, bottom
        if label == "ball":
            self.shape("ellipse", colour, *box)
            self.shape(
                "line",
                "white",
                box[0] + 1,
                bottom - size / 2,
                box[2] - 1,
                bottom - size / 2,
                width=3,
            )
        else:
            self.shape("ellipse", "white", x, box[1] + 4, box[2], bottom - 4)
            self.shape("rectangle", colour, box[0], box[1], x + size / 4, bottom)
        return self.add(label, *box)

    def kite(self, x: float, y: float) -> int:
        self.shape(
            "polygon", self.rng.choice(COLOURS), x, y - 20, x + 17, y - 4, x, y + 24, x - 17, y - 4
        )
        return self.add("kite", x - 17, y - 20, x + 17, y + 24)

    def bird(self, x: float, feet: float) -> int:
        self.shape("ellipse", "#3d405b", x - 11, feet - 13, x + 7, feet)
        self.shape("ellipse", "#3d405b", x + 1, feet - 19, x + 11, feet - 9)
        self.shape("polygon", "#f4a261", x + 10, feet - 16, x + 16, feet - 14, x + 10, feet - 12)
        return self.add("bird", x - 11, feet - 19, x + 16, feet)

    def dog(self, x: float, feet: float, facing: int) -> int:
        head, fur = x + 17 * facing, self.rng.choice(["#5e3023", "#2b2d42", "#c08552"])
        for leg in (x - 13, x + 13):
            self.shape("line", fur, leg, feet - 16, leg, feet, width=5)
        self.shape("line", fur, x - 16 * facing, feet - 20, x - 26 * facing, feet - 31, width=3)
        self.shape("ellipse", fur, x - 19, feet - 25, x + 19, feet - 9)
        self.shape("ellipse", fur, head - 9, feet - 36, head + 9, feet - 20)
        return self.add("dog", x - 26, feet - 36, x + 26, feet)

    def hat(self, x: float, brim: float) -> int:
        self.shape("rectangle", "#22223b", x - 8, brim - 13, x + 8, brim)
        self.shape("rectangle", "#22223b", x - 14, brim - 3, x + 14, brim)
        return self.add("hat", x - 14, brim - 13, x + 14, brim)

    def flower(self, x: float, foot: float) -> int:
        self.shape("line", "#386641", x, foot - 14, x, foot, width=2)
        self.shape("ellipse", self.rng.choice(COLOURS), x - 6, foot - 24, x + 6, foot - 12)
        return self.add("flower", x - 6, foot - 24, x + 6, foot)

    def top(self, thing: int) -> tuple[float, float]:
        """The middle of a thing's upper edge."""
        x1, y1, x2, _ = self.objects[thing]["box"]
        return (x1 + x2) / 2, y1

    def nearest(self, x: float, things: list[int]) -> int:
        return min(things, key=lambda thing: abs(self.top(thing)[0] - x))


def compose(rng: random.Random) -> Scene:
    scene = Scene(rng)
    tree_x, table_x, x = (slot + rng.randint(-12, 12) for slot in rng.sample([70, 200, 330], 3))
    table_top, feet, height = (
        scene.ground - rng.randint(55, 70),
        scene.ground,
        rng.randint(100, 130),
    )
    tree, table = scene.tree(tree_x), scene.table(table_x, table_top)
    if climbed := rng.random() < 0.25:
        x, feet = table_x - 15, table_top
    person = scene.person(x, feet, height)
    scene.relate(person, "left of" if x < tree_x else "right of", tree)
    scene.relate(
        person, "standing on" if climbed else "left of" if x < table_x else "right of", table
    )

    on_top = rng.random() < 0.5
    thing = scene.small(
        table_x + 22, table_top if on_top else scene.ground, rng.choice(["ball", "cup"])
    )
    scene.relate(thing, "on" if on_top else "under", table)
    if rng.random() < 0.5:
        held = scene.small(x - height / 4.5, feet - height / 2 + 10, rng.choice(["ball", "cup"]))
        scene.relate(person, "holding", held)
    else:
        scene.relate(person, "kicking", scene.small(x - height / 4.5, feet - 2, "ball"))

    if rng.random() < 0.5:
        kite_x, kite_y = min(x + rng.randint(25, 50), WIDTH - 20), rng.randint(25, 50)
        scene.shape(
            "line", "#555555", x + height / 5, feet - height / 2, kite_x, kite_y + 24, width=1
        )
        scene.relate(person, "flying", scene.kite(kite_x, kite_y))
    else:
        scene.relate(scene.kite(tree_x + rng.randint(-15, 15), rng.randint(25, 50)), "above", tree)
    return scene


def crowd(scene: Scene, rng: random.Random) -> None:
    """Add to a scene whose first objects are its tree, its table and its person."""
    scene.rng, (tree, table, person) = rng, range(3)
    large = [tree, table, person]

    def label(subject: int, odds: dict[str, int], other: int) -> None:
        """An annotator picks among synonyms, or with "" writes nothing."""
        if predicate := rng.choices(list(odds), list(odds.values()))[0]:
            scene.relate(subject, predicate, other)

    for _ in range(2):
        x, y = scene.top(thing := rng.choice(large))
        if rng.random() < 0.5:
            bird = scene.bird(x + rng.randint(-25, 25), max(y - rng.randint(14, 50), 20))
            label(bird, {"flying over": 6, "above": 3, "": 1}, thing)
        elif thing == tree:
            bird = scene.bird(x + rng.randint(-20, 20), y + rng.randint(30, 65))
            label(bird, {"sitting in": 7, "in": 3}, tree)
        else:
            bird = scene.bird(x - (rng.randint(25, 40) if thing == table else 0), y)
            label(bird, {"perched on": 5, "standing on": 3, "on": 2}, thing)

    if rng.random() < 0.6:
        x, y = scene.top(person)
        label(person, {"wearing": 9, "has": 1}, scene.hat(x, y + 5))
    else:
        x = rng.randint(20, WIDTH - 20)
        label(scene.hat(x, scene.ground + 8), {"near": 2, "": 1}, scene.nearest(x, large))

    x, facing = rng.randint(30, WIDTH - 30), rng.choice([-1, 1])
    dog, towards = scene.dog(x, scene.ground + 12, facing), (scene.top(person)[0] - x) * facing > 0
    label(dog, {"looking at": 4, "watching": 1} if towards else {"walking away from": 1}, person)
    label(dog, {"near": 2, "in front of": 1, "": 1}, scene.nearest(x, [tree, table]))

    for _ in range(rng.randint(2, 5)):
        x = rng.randint(8, WIDTH - 8)
        flower = scene.flower(x, scene.ground + rng.randint(-10, 12))
        label(flower, {"near": 2, "growing by": 1, "": 4}, scene.nearest(x, large))


def main(root: Path) -> None:
    rng = random.Random(0)
    (root / "images").mkdir(parents=True, exist_ok=True)
    for split, count in SPLITS.items():
        lines = []
        for number in range(count):
            scene, name = compose(rng), f"{split}-{number:03}.png"
            crowd(scene, random.Random(name))
            scene.photo.reduce(SUPERSAMPLING).quantize(64).save(
                root / "images" / name, optimize=True
            )
            record = {"image": name, "width": WIDTH, "height": HEIGHT}
            lines.append(
                json.dumps(record | {"objects": scene.objects, "relations": scene.relations})
            )
        (root / f"{split}.jsonl").write_text("\n".join(lines) + "\n", newline="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
