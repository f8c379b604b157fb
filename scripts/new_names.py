"""How well a model names annotated boxes with words that it never trained on.

python scripts/new_names.py MODEL DATA

Every name of DATA is on offer for each box of its test photos.
"""

from pathlib import Path

import pandas as pd
import typer

import ovsgt
from ovsgt.core.params import parse
from ovsgt.core.scenes import TEST
from ovsgt.data.prepare import DataParams, prepare
from ovsgt.project import params, release
from ovsgt.runtime.progress import progress


def main(folder: Path, root: Path) -> None:
    defaults = params.read_yaml(release.SOURCE / params.PARAMS)["data"]
    chosen = defaults | {"root": str(root), "missing_photos": "allow"}
    data, model = prepare(parse(DataParams, chosen, "data"))[0], ovsgt.load(folder)
    trained, rows = set(model.card.names), []
    new = [name for name in data.names if name not in trained]
    images = data.split(TEST)
    for image in progress(images[data.has_photo[images]], "Naming"):
        scene, photo = data.take(image[None]), root / data.photos[image]
        among_all, among_new = (
            model.predict(photo, boxes=scene.boxes, objects=offered).objects
            for offered in (data.names, new)
        )
        for label, first, second in zip(scene.labels, among_all, among_new, strict=True):
            name = data.names[label]
            rows.append((name not in trained, first.label == name, second.label == name))
    table = pd.DataFrame(rows, columns=["new name", "right among all", "right among the new"])
    groups = table.groupby("new name")
    print(f"{len(new)} of {len(data.names)} names are new. In percent of the boxes:")
    print((100 * groups.mean()).round(1).assign(boxes=groups.size()))


if __name__ == "__main__":
    typer.run(main)
