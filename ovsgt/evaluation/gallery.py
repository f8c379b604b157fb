"""A few validation images, with the true graph beside the predicted one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ovsgt.core.scenes import VALIDATION
from ovsgt.data.formats.records import Record, Relation, to_records
from ovsgt.data.photos import read_photo
from ovsgt.evaluation.labels import TASKS
from ovsgt.evaluation.run import Evaluator
from ovsgt.runtime import files
from ovsgt.viz.drawing import side_by_side
from ovsgt.viz.scene_graph import SceneGraph

IMAGES, RELATIONS = 4, 8


def _draw(record: Record, photo: Image.Image | None) -> Image.Image:
    """Only objects with a relation are drawn, so only those need telling apart by number."""
    used = sorted({node for r in record.relations for node in (r.subject, r.object)})
    graph = SceneGraph.from_record(record, photo)
    relations = [
        Relation(used.index(r.subject), r.predicate, used.index(r.object), r.score)
        for r in graph.relations
    ]
    return replace(graph, objects=[graph.objects[n] for n in used], relations=relations).draw()


@torch.no_grad()
def pictures(evaluator: Evaluator, image: np.ndarray, root: Path) -> dict[str, Image.Image]:
    """For one `image` [1], by task, the truth beside the best relations."""
    data, predictor, found = evaluator.dataset.annotations, evaluator.predictor, {}
    path = data.photos[image[0]]
    photo, (truth,) = read_photo(root / path) if path else None, to_records(data.take(image))
    true_picture = _draw(truth, photo)
    for task in (task for task in ("predcls", "sgdet") if len(evaluator.possible(image, task))):
        prediction = predictor(task, predictor.graphs(task, image), per_pair=1)
        (record,) = to_records(prediction.scenes, prediction.scores)
        del record.relations[RELATIONS:]
        panels = {
            f"Truth: {truth.image}": true_picture,
            f"{TASKS[task]}: the {len(record.relations)} best": _draw(record, photo),
        }
        found[task] = side_by_side(panels)
    return found


def write(folder: Path, evaluator: Evaluator, root: Path) -> None:
    data, images = evaluator.dataset.annotations, evaluator.images(VALIDATION, "predcls")
    # Photos first, and then graphs of a readable size. How well the model does plays no part.
    misfit = abs(np.diff(data.relation_offsets)[images] - RELATIONS * 3 // 4)
    images = images[np.lexsort((misfit, ~data.has_photo[images]))[:IMAGES]]
    with files.atomic(folder) as partial:
        partial.mkdir()
        for number, image in enumerate(images[:, None], start=1):
            for task, picture in pictures(evaluator, image, root).items():
                picture.save(partial / f"{number}-{task}.jpg", quality=85)
