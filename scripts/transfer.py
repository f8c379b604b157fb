"""A trained model on data that it was not trained on, in that data's own words.

python -m scripts.transfer recall MODEL DATA --task sgdet
python -m scripts.transfer truth MODEL DATA
python -m scripts.transfer search MODEL DATA

Images that the model was trained on are left out. The frozen models' work is kept in OVSGT_CACHE.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import typer
from torch.nn import functional as F
from transformers import AutoModel, AutoProcessor

import ovsgt
from ovsgt.core.scenes import SPLITS, Scenes, concatenate
from ovsgt.data import seen
from ovsgt.data.photo_list import list_photos
from ovsgt.data.photos import read_photo
from ovsgt.detection.passes import PhotoPass
from ovsgt.evaluation import metrics, truth
from ovsgt.prediction.glimpses import Glimpses
from ovsgt.prediction.request import Request
from ovsgt.prediction.samples import read_split
from ovsgt.prediction.searching import Index
from ovsgt.runtime import hub
from ovsgt.runtime.progress import progress
from stages.common import cache

app = typer.Typer(add_completion=False)
Split = Literal["train", "validation", "test"]


def images(
    model: ovsgt.Model, root: Path, split: Split, photos: bool
) -> Iterator[tuple[Scenes, PhotoPass | None]]:
    """Each unseen image with relations, and if `photos` only those that have one."""
    data, kept = read_split(root, SPLITS.index(split)), cache()
    digests = list_photos(data, root).digests_of(data)
    unseen = ~seen.among(seen.marks(data, digests), seen.read(model.folder))
    counted = unseen & (np.diff(data.relation_offsets) > 0) & (data.has_photo | (not photos))
    for image in np.flatnonzero(counted):
        read = partial(read_photo, root / data.photos[image])
        passing = PhotoPass(read, digests[image], kept, kept.limit) if data.photos[image] else None
        yield data.take(image[None]), passing


@app.command()
@torch.no_grad()
def recall(
    folder: Path,
    root: Path,
    task: Literal["predcls", "sgdet"] = "predcls",
    split: Split = "test",
    limit: int | None = None,
) -> None:
    """R@50 and mR@50 of what `predict --top` gives, with all of the split's words on offer."""
    model, pairs = ovsgt.load(folder), []
    for scene, passing in progress(list(images(model, root, split, task == "sgdet"))[:limit], task):
        request = Request(objects=(*scene.names,), predicates=(*scene.predicates,), top=100)
        decoder, names = model.decoder(request, task), model.names(request)
        photo = passing and passing.read()
        if task == "sgdet" and photo:
            found = model.frozen.detected(photo, passing)
            objects = decoder.detected(*found, model.frozen.source.classes, names)
        else:
            labels = scene.with_vocabulary(names.words, []).labels
            objects = decoder.given(model.frozen.given(photo, scene, passing), labels, names)
        guess = replace(
            decoder.relate(objects, decoder.scores(objects, names), request.top).fill(scene),
            box_offsets=objects.nodes.offsets,
            boxes=objects.nodes.boxes,
            labels=objects.labels.cpu().numpy(),
            names=names.words,
        )
        pairs.append((scene, guess.with_vocabulary(scene.names, scene.predicates)))
    true, guessed = (concatenate(part) for part in zip(*pairs, strict=True))
    figures = metrics.recalls(true, metrics.first_hits(true, guessed))
    print(f"{len(true)} images: R@50 {figures['R@50']:.1f}, mR@50 {figures['mR@50']:.1f}")


@app.command("truth")
@torch.no_grad()
def tell_true_from_false(folder: Path, root: Path, split: Split = "test") -> None:
    """The figures of `model.score` on data whose absent relations are false.

    They are given again with each photo's pixels replaced by the next one's.
    """
    model = ovsgt.load(folder)
    scenes, passes = zip(*images(model, root, split, photos=True), strict=True)
    request = Request(predicates=(*scenes[0].predicates,))
    decoder, names = model.decoder(request), model.names(request, scenes[0].names)

    def scores(scene: Scenes, passing: PhotoPass) -> np.ndarray:
        stretched = passing.read().resize(scene.sizes[0].tolist())  # It tells the boxes' scale.
        nodes = model.frozen.given(stretched, scene, replace(passing, outputs={}))
        labels = scene.with_vocabulary(names.words, []).labels
        return decoder.table(decoder.given(nodes, labels, names), names)

    for title, shift in ("Own photo", 0), ("Another photo", 1):
        pairs = list(zip(scenes, passes[shift:] + passes[:shift], strict=True))
        cases = truth.cases(scenes, [scores(*pair) for pair in progress(pairs, title)])
        print(f"{title}, {len(scenes)} images:", _listed(truth.figures(cases)))
        if not shift:
            print("  AP:", _listed(truth.average_precisions(cases)))


@app.command("search")
@torch.no_grad()
def search_photos(folder: Path, root: Path, split: Split = "test") -> None:
    """The mean average precision of `ovsgt search`, beside the text model's whole-photo cosine.

    A query is a triplet that is annotated in at least three photos, which are its right answers.
    """
    model, answers, graphs, vectors = ovsgt.load(folder), defaultdict(set), [], []
    clip = hub.load_pretrained(AutoModel, name := model.card.text.model)
    processor = hub.load_pretrained(AutoProcessor, name)
    for n, (scene, passing) in enumerate(progress([*images(model, root, split, True)], "Photos")):
        assert passing
        graphs.append(model.graph(str(n), photo := passing.read(), None, Request(), passing))
        pixels = processor(images=photo, return_tensors="pt")
        vectors.append(clip.get_image_features(**pixels).pooler_output[0])
        for s, p, o, _ in scene.counted_triples().tolist():
            answers[scene.names[s], scene.predicates[p], scene.names[o]].add(n)
    queries = [query for query, photos in answers.items() if len(photos) >= 3]
    true = np.array([[n in answers[query] for query in queries] for n in range(len(graphs))])
    captions = np.stack(
        model.vocabulary.words.embed([*map(" ".join, queries)], ["a photo of a {}"])
    )
    index = Index(
        [g.to_record() for g in graphs], Glimpses.of({g.image: g.glimpsed for g in graphs})
    )
    for title, scores in {
        "ovsgt search": np.stack([index.rank(*query) for query in queries], axis=1),
        "whole photo": F.normalize(torch.stack(vectors)).numpy() @ captions.T,
    }.items():
        mean = np.mean([*map(truth.average_precision, true.T, scores.T, strict=True)])
        print(f"{title}: mAP {mean:.1f}, over {len(queries)} queries and {len(graphs)} photos")


def _listed(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.1f}" for name, value in figures.items())


if __name__ == "__main__":
    app()
