"""A trained model, ready for photos."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from ovsgt.core import words
from ovsgt.core.errors import InputError
from ovsgt.core.params import Count, Weight, params, parse
from ovsgt.core.scenes import Scenes
from ovsgt.data.formats.records import Object, Relation
from ovsgt.data.photos import as_photo
from ovsgt.decoding.objects import InferenceParams, Objects, detected_objects, given_objects, relate
from ovsgt.decoding.ranking import Ranking
from ovsgt.decoding.scores import PredicateScorer
from ovsgt.decoding.selection import CANDIDATES, sure_objects, sure_relations
from ovsgt.detection.detr import Detector, DetectorParams, Sighting
from ovsgt.detection.features import CHANNELS
from ovsgt.encoders.word_cache import WordCache
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.structure import distinct
from ovsgt.model.network import DETECTOR, Network
from ovsgt.prediction.given import as_record, given_boxes
from ovsgt.runtime import hub
from ovsgt.runtime.device import Precision, default_device
from ovsgt.viz.scene_graph import SceneGraph

SHIPPED = Path(__file__).parents[1] / "pretrained"
Photo = str | os.PathLike[str] | Image.Image | np.ndarray


def load(
    folder: str | os.PathLike[str] | None = None,
    *,
    device: str | torch.device | None = None,
    precision: Precision = "auto",
) -> "Model":
    """Load the shipped model, or the `folder` that `train` wrote. `precision` is the detector's."""
    chosen = default_device() if device is None else torch.device(device)
    return Model(SHIPPED if folder is None else Path(folder), chosen, precision)


@params
class Request:
    """What to say of a photo. The fields are those of `Model.predict`."""

    predicates: tuple[str, ...] | None = None
    top: Count | None = None
    min_score: Weight | None = None
    balance: Weight = 0


class Model:
    def __init__(self, folder: Path, device: torch.device, precision: Precision) -> None:
        self.folder, self.precision = folder, precision
        self.network = Network.load(folder, device).requires_grad_(False)
        self.card = self.network.card
        self._word_cache = WordCache(self.card.text, device)
        self._names = self.network.name_vectors(self.network.names)
        self._last_scorer: tuple[object, list[str], PredicateScorer] | None = None

    @property
    def predicates(self) -> list[str]:
        """The predicates that the model was trained on, which are offered by default."""
        return list(self.card.predicates)

    @cached_property
    def detector(self) -> Detector:
        trained, own = self.card.detector, self.folder / DETECTOR
        name = str(own) if own.is_dir() else trained["model"]
        settings = DetectorParams(
            model=name, short_side=trained["short_side"], precision=self.precision
        )
        detector = Detector(settings, self.network.device)
        hub.check_revision(name, detector.revision, trained["revision"])
        return detector

    def predict(
        self,
        image: Photo | None,
        *,
        predicates: Sequence[str] | str | None = None,
        boxes: ArrayLike | None = None,
        labels: Sequence[str | None] | None = None,
        size: tuple[int, int] | None = None,
        top: int | None = None,
        min_score: float | None = None,
        balance: float = 0,
    ) -> SceneGraph:
        """The scene graph of one photo.

        Args:
            image: A path, a PIL image or an RGB array. None works from the layout alone, and
                needs `boxes`, `labels` and `size`.
            predicates: Any phrases, as a list or a comma list. By default, those of training.
            boxes: Your own [N, 4], as x1, y1, x2, y2 in pixels of the upright photo.
            labels: Any names for them. The model names the boxes that have none.
            size: The (width, height) that the boxes lie in.
            top: Give the N best relations, however unsure, as `evaluate` ranks them. By default,
                give only a few confident ones, with no object shown twice.
            min_score: Leave out relations that score less.
            balance: Favour rare predicates, as `evaluate.balance` does.
        """
        if isinstance(predicates, str):
            predicates = predicates.split(",")
        options = {"predicates": predicates, "top": top, "min_score": min_score, "balance": balance}
        request = parse(Request, options, "predict")
        name = os.fspath(image) if isinstance(image, str | os.PathLike) else "image"
        photo = None if image is None else as_photo(image)
        if boxes is None:
            if photo is None or labels is not None:
                raise InputError("predict: give a photo alone, or boxes with or without labels")
            return self.describe(name, photo, self.look(photo, None), None, request)
        given = given_boxes(as_record(name, boxes, labels, size), photo, "predict")
        return self.describe(
            name, photo, self.look(photo, given) if photo else None, given, request
        )

    def look(self, photo: Image.Image, given: Scenes | None) -> Sighting | None:
        """Run the detector: the slow part, which does not depend on the words."""
        if not self.card.knows_photos:
            return None
        boxes = np.empty((0, 4), np.float32) if given is None else given.boxes
        return self.detector(self.detector.resize(photo)[None], np.array([photo.size]), [boxes])[0]

    @torch.inference_mode()
    def describe(
        self,
        name: str,
        photo: Image.Image | None,
        sighting: Sighting | None,
        given: Scenes | None,
        request: Request,
    ) -> SceneGraph:
        """All that follows the detector."""
        predicates, scorer = self.scorer(request)
        names, vectors = self.card.names, self._names
        if sighting is None and (given is None or (given.labels < 0).any()):
            cause = (
                "there is no photo"
                if photo is None
                else f"{self.folder} was trained without photos"
            )
            raise InputError(
                f"{name}: {cause}, so objects cannot be found or named; give labelled boxes"
            )
        if given is None:
            assert photo and sighting
            size = photo.size
            kept = distinct(sighting.boxes, self.card.graph.duplicate_iou)
            nodes = self._nodes(
                size, sighting.boxes[kept], sighting.scores[kept], sighting.features[kept]
            )
            if request.top:
                objects = detected_objects(self.network, nodes, InferenceParams())
            else:
                objects = sure_objects(self.network, nodes, sighting.classes[kept])
        else:
            size = given.sizes[0].tolist()
            names = list(dict.fromkeys(names + given.names))
            others = self._embed(names[len(vectors) :], self._word_cache.params.name_prompts)
            vectors = torch.cat([vectors, self.network.name_vectors(others)])
            certain = np.ones(len(given.boxes), np.float32)
            nodes = self._nodes(
                size, given.boxes, certain, sighting.given_features if sighting else None
            )
            objects = given_objects(self.network, nodes, given.with_vocabulary(names, []).labels)
        ranking = relate(objects, scorer, vectors, request.top or CANDIDATES)
        found = _content(objects, ranking, names, predicates, request, detected=given is None)
        return SceneGraph(name, size[0], size[1], *found, photo)

    def scorer(self, request: Request) -> tuple[list[str], PredicateScorer]:
        """The normalised predicates and their scorer. The last list is remembered."""
        key = request.predicates, request.balance
        if self._last_scorer is None or self._last_scorer[0] != key:
            predicates = self.predicates
            if request.predicates is not None:
                predicates = words.vocabulary(request.predicates, "predicates")
            if not predicates:
                raise InputError("predicates: the list is empty; give at least one phrase")
            new = np.flatnonzero(words.lookup(predicates, self.card.predicates) < 0)
            embeddings = self.network.names.new_zeros(len(predicates), self.card.text_width)
            embeddings[new] = self._embed(
                [predicates[p] for p in new], self._word_cache.params.predicate_prompts
            )
            scoring = InferenceParams(balance=request.balance)
            self._last_scorer = (
                key,
                predicates,
                PredicateScorer(self.network, predicates, embeddings, scoring),
            )
        return self._last_scorer[1:]

    def _embed(self, phrases: Sequence[str], prompts: Sequence[str]) -> Tensor:
        rows = np.array(self._word_cache.embed(phrases, prompts), dtype=np.float32)
        return torch.from_numpy(rows.reshape(-1, self.card.text_width)).to(self.network.device)

    def _nodes(
        self, size: Any, boxes: np.ndarray, confidence: np.ndarray, features: np.ndarray | None
    ) -> Nodes:
        none = np.empty((0, CHANNELS + len(self.card.detector["classes"])), np.uint8)
        return Nodes.join(
            self.card.graph,
            offsets=np.array([0, len(boxes)]),
            sizes=np.array([size]),
            boxes=boxes,
            confidence=confidence,
            has_features=np.array([features is not None]),
            features=none if features is None else features,
        )


def _content(
    objects: Objects,
    ranking: Ranking,
    names: list[str],
    predicates: list[str],
    request: Request,
    detected: bool,
) -> tuple[list[Object], list[Relation]]:
    """The relations to show, with all given boxes or else the detections that take part."""
    boxes, labels, scores = objects.nodes.boxes, objects.labels.tolist(), objects.scores.tolist()
    if request.top:
        rows = np.flatnonzero(ranking.scores >= (request.min_score or 0)).tolist()
    else:
        rows = sure_relations(ranking, labels, request.min_score)
    triplets = ranking.relations[rows]
    shown = dict.fromkeys(triplets[:, ::2].ravel().tolist() if detected else range(len(boxes)))
    indices = {node: index for index, node in enumerate(shown)}
    corners = boxes.astype(float).round(2).tolist()
    return (
        [
            Object(label=names[labels[n]], box=tuple(corners[n]), score=_short(scores[n]))
            for n in shown
        ],
        [
            Relation(indices[s], predicates[p], indices[o], _short(score))
            for (s, p, o), score in zip(triplets.tolist(), ranking.scores[rows], strict=True)
        ],
    )


def _short(score: float) -> float:
    return float(f"{score:.5g}")
