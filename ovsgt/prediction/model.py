"""A trained model, ready for photos."""

import os
from collections.abc import Buffer, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import batched
from pathlib import Path
from typing import Any, TypeGuard, cast

import numpy as np
import platformdirs
import torch
from PIL import Image
from torch import Tensor

from ovsgt.core import words
from ovsgt.core.errors import InputError, some
from ovsgt.core.params import Count, Weight, params, parse
from ovsgt.data import word_lists
from ovsgt.data.formats.records import Object, Relation
from ovsgt.data.photos import PhotoLike, as_photo, name_of
from ovsgt.decoding.decoder import Decoder
from ovsgt.decoding.objects import Names, Objects
from ovsgt.decoding.params import DecodingParams
from ovsgt.decoding.scores import PredicateScorer
from ovsgt.decoding.settings import read_settings
from ovsgt.detection.passes import PhotoPass, batch_size
from ovsgt.encoders.text import TextParams
from ovsgt.encoders.word_cache import WordCache
from ovsgt.graphs.batch import Nodes
from ovsgt.graphs.ranking import Ranking
from ovsgt.model.folder import CARD, WEIGHTS, load_network, locate
from ovsgt.prediction.frozen import FrozenModels
from ovsgt.prediction.given import Given, as_record, given_boxes
from ovsgt.runtime import files, hub
from ovsgt.runtime.cache import Cache
from ovsgt.runtime.code import logic_digest
from ovsgt.runtime.device import Precision, choose_device, resolve
from ovsgt.viz.scene_graph import SceneGraph

SHIPPED = Path(__file__).parents[1] / "pretrained"


def load(
    folder: str | os.PathLike[str] | None = None,
    *,
    device: str | torch.device | None = None,
    precision: Precision = "auto",
    detector: str | os.PathLike[str] | None = None,
) -> Model:
    """Load the shipped model, or the `folder` that the pipeline wrote.

    `precision` is that of the frozen models. `detector` names another source of boxes than the
    one of training: a model on the Hub or in a folder, or "kind:model".
    """
    folder = SHIPPED if folder is None else Path(folder).absolute()
    return Model(
        folder, choose_device(device), precision, os.fspath(detector) if detector else None
    )


@params
class Request:
    """What to say of a photo. The fields are those of `Model.predict`."""

    objects: tuple[str, ...] | None = None
    predicates: tuple[str, ...] | None = None
    top: Count | None = None
    min_score: Weight | None = None
    balance: Weight | None = None

    @staticmethod
    def of(**arguments: Any) -> Request:
        """Check a caller's arguments. A list of words may be a comma list."""
        for key in "objects", "predicates":
            if isinstance(arguments.get(key), str):
                arguments[key] = word_lists.split(arguments[key], key)
        return parse(Request, arguments, "predict")


def _is_several(image: object) -> TypeGuard[Iterable[PhotoLike]]:
    """Paths, bytes, files and arrays can be iterated too."""
    is_one = hasattr(image, "read") or hasattr(image, "shape")
    return isinstance(image, Iterable) and not (is_one or isinstance(image, str | Buffer))


class Model:
    def __init__(
        self, folder: Path, device: torch.device, precision: Precision, detector: str | None = None
    ) -> None:
        self.folder, self.precision, self._detector = folder, resolve(precision, device), detector
        self.network = load_network(folder, device).requires_grad_(False)
        self.card, self.settings = self.network.card, read_settings(folder)
        text = self.card.text
        self._words = WordCache(
            TextParams(
                model=locate(folder, self.card, text),
                name_prompts=text.name_prompts,
                predicate_prompts=text.predicate_prompts,
            ),
            text.revision,
            device,
            Cache(platformdirs.user_cache_path("ovsgt")),
            trim=True,
        )
        self._decoder = lru_cache(maxsize=3)(self._new_decoder)

    @property
    def predicates(self) -> list[str]:
        """The predicates that the model was trained on, which are offered by default."""
        return list(self.card.predicates)

    @cached_property
    def frozen(self) -> FrozenModels:
        head, device = self.network.box_head, self.network.device
        return FrozenModels(self.folder, self.card, head, device, self.precision, self._detector)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides a graph, but for the photo and the request."""
        own = [files.content_digest(self.folder / name) for name in (CARD, WEIGHTS)]
        names = [locate(self.folder, self.card, part) for part in self.card.pretrained]
        edits = [hub.fingerprint(name) for name in names if hub.files(name)]
        source = self._detector and self.frozen.source.key("")
        kinds = [f"ovsgt.encoders.regions.{encoder.kind}" for encoder in self.card.encoders]
        code = map(
            logic_digest, [__name__, f"ovsgt.detection.sources.{self.card.detector.kind}", *kinds]
        )
        return files.digest([own, edits, source, self.settings, self.precision, *code])

    def predict(
        self,
        image: PhotoLike | Iterable[PhotoLike] | None,
        *,
        objects: Sequence[str] | str | None = None,
        predicates: Sequence[str] | str | None = None,
        boxes: Any = None,
        labels: Sequence[str | None] | None = None,
        size: tuple[int, int] | None = None,
        top: int | None = None,
        min_score: float | None = None,
        balance: float | None = None,
    ) -> Any:
        """A photo's `SceneGraph`. A list of photos gives a list, and an iterator an iterator.

        Args:
            image: A path, bytes, an open file, a PIL image or an RGB array. None works from the
                layout alone, and needs `boxes`, `labels` and `size`.
            objects: The names to look for, as a list or a comma list. By default, the trained ones.
            predicates: Any phrases, in the same way. By default, those of training.
            boxes: Your own [N, 4], as x1, y1, x2, y2 in pixels of the upright photo; or
                supervision's `Detections`.
            labels: Any names for them. The model names the boxes that have none.
            size: The (width, height) that the boxes lie in.
            top: Give the N best relations, however unsure, as `evaluate` ranked them. By default,
                give the confident ones, with no object shown twice.
            min_score: Give every pair of the graph whose best predicate scores this much.
            balance: Favour rare predicates. By default 0, or with `top` the model's own.
        """
        request = Request.of(
            objects=objects, predicates=predicates, top=top, min_score=min_score, balance=balance
        )
        if _is_several(image):
            if boxes is not None or labels is not None:
                raise InputError("predict: boxes belong to one photo; give each photo its own call")
            graphs = self._graphs(image, request)
            return graphs if isinstance(image, Iterator) else list(graphs)
        name = name_of(image)
        photo = None if image is None else as_photo(cast(PhotoLike, image))
        if boxes is None and (photo is None or labels is not None):
            raise InputError("predict: give a photo alone, or boxes with or without labels")
        record = None if boxes is None else as_record(name, boxes, labels, size)
        given = given_boxes(record, photo, "predict") if record else None
        return self.graph(name, photo, given, request)

    def _graphs(self, images: Iterable[PhotoLike], request: Request) -> Iterator[SceneGraph]:
        """Each photo is decoded as it comes, since an iterator may close or reuse what it gave."""
        decoded = ((name_of(image), as_photo(image)) for image in images)
        for batch in batched(decoded, batch_size(self.network.device), strict=False):
            passes = self.frozen.passes([photo for _, photo in batch])
            for (name, photo), passing in zip(batch, passes, strict=True):
                yield self.graph(name, photo, None, request, passing)

    @torch.no_grad()
    def graph(
        self,
        name: str,
        photo: Image.Image | None,
        given: Given | None,
        request: Request,
        passing: PhotoPass | None = None,
    ) -> SceneGraph:
        """`predict` on checked arguments. `passing` has the frozen models' work on the photo."""
        task = "sgdet" if not given else "predcls" if (given.labels >= 0).all() else "sgcls"
        decoder, visible = self.decoder(request, task), photo if self.card.knows_photos else None
        names = self.names(request, given.names if given else [])
        if given and (visible or task == "predcls"):
            size, certain = given.sizes[0].tolist(), np.ones(len(given.boxes), np.float32)
            rows = self.frozen.describe(visible, given.boxes, passing) if visible else None
            nodes = self._nodes(size, given.boxes, certain, rows)
            objects = decoder.given(nodes, given.with_vocabulary(names.words, []).labels, names)
        elif visible:
            size = visible.size
            boxes, scores, classes, rows = self.frozen.detect(visible, passing)
            nodes = self._nodes(size, boxes, scores, rows)
            objects = decoder.detected(nodes, classes, self.frozen.source.classes, names)
        else:
            cause = f"{self.folder} was trained without photos" if photo else "there is no photo"
            raise InputError(
                f"{name}: {cause}, so objects cannot be found or named; give labelled boxes"
            )
        ranking = decoder.relate(objects, names, request.top)
        named, relations = _content(objects, ranking, names.words, decoder.scorer.predicates)
        if given:
            given.carry_over(named)
        return SceneGraph(name, size[0], size[1], named, relations, photo)

    def names(self, request: Request, given: Sequence[str] = ()) -> Names:
        """Those that a request offers to the namer, and those of `given` boxes."""
        offered, trained = self.card.names, set(self.card.names)
        if request.objects is not None:
            offered = words.vocabulary(request.objects, "objects")
        if not offered:
            raise InputError("objects: the list is empty; give at least one name")
        if self.card.text_columns is None and (unknown := [w for w in offered if w not in trained]):
            raise InputError(
                f"objects: {self.folder} was not trained on {some(unknown)}, and has no encoder "
                "that compares a box with a word; remove it, or train with the encoder clip_masked"
            )
        new = [word for word in dict.fromkeys([*offered, *given]) if word not in trained]
        return Names.of(self.network, new, self._embed(new, self.card.text.name_prompts), offered)

    def decoder(self, request: Request, task: str = "sgdet") -> Decoder:
        """The last few are remembered, since a long list of predicates takes time to prepare."""
        asked: dict[str, Any] = {"balance": request.balance, "min_score": request.min_score}
        params = replace(
            self.settings.for_task(task) if request.top else self.settings.for_display(),
            **{name: value for name, value in asked.items() if value is not None},
        )
        return self._decoder(request.predicates, params)

    def _new_decoder(self, asked: tuple[str, ...] | None, params: DecodingParams) -> Decoder:
        predicates = self.predicates if asked is None else words.vocabulary(asked, "predicates")
        if not predicates:
            raise InputError("predicates: the list is empty; give at least one phrase")
        trained = set(self.card.predicates)
        new = [predicate for predicate in predicates if predicate not in trained]
        embeddings = self._embed(new, self.card.text.predicate_prompts)
        return Decoder(PredicateScorer(self.network, predicates, embeddings, params))

    def _embed(self, phrases: Sequence[str], prompts: Sequence[str]) -> Tensor:
        rows = np.array(self._words.embed(phrases, prompts), dtype=np.float32)
        return torch.from_numpy(rows.reshape(-1, self.card.text_width))

    def _nodes(
        self, size: Any, boxes: np.ndarray, confidence: np.ndarray, features: np.ndarray | None
    ) -> Nodes:
        none = np.empty((0, sum(block.bytes for block in self.card.storage)), np.uint8)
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
    objects: Objects, ranking: Ranking, names: list[str], predicates: list[str]
) -> tuple[list[Object], list[Relation]]:
    corners = objects.nodes.boxes.astype(float).round(2).tolist()
    named = zip(objects.labels.tolist(), corners, objects.scores.tolist(), strict=True)
    ranked = zip(ranking.relations.tolist(), ranking.scores, strict=True)
    return (
        [Object(label=names[n], box=tuple(box), score=_short(score)) for n, box, score in named],
        [Relation(s, predicates[p], o, _short(score)) for (s, p, o), score in ranked],
    )


def _short(score: float) -> float:
    return float(f"{score:.5g}")
