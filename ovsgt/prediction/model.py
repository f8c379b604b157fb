"""A trained model, ready for photos."""

import os
from collections.abc import Buffer, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any, TypeGuard, cast

import numpy as np
import torch
from PIL import Image

from ovsgt.core import words
from ovsgt.core.errors import InputError
from ovsgt.core.scenes import Scenes
from ovsgt.data.formats.records import Relation
from ovsgt.data.photos import PhotoLike, as_photo, name_of
from ovsgt.decoding.decoder import Decoder
from ovsgt.decoding.names import Names
from ovsgt.decoding.objects import Objects, short
from ovsgt.decoding.settings import read_settings
from ovsgt.detection.passes import PhotoPass, batch_size
from ovsgt.graphs.ranking import Ranking
from ovsgt.model.folder import CARD, WEIGHTS, load_network, locate
from ovsgt.prediction.frozen import FrozenModels
from ovsgt.prediction.given import Given, as_record, given_boxes
from ovsgt.prediction.meanings import SHIPPED
from ovsgt.prediction.questions import Answer, answer
from ovsgt.prediction.request import Request
from ovsgt.prediction.vocabulary import Vocabulary
from ovsgt.runtime import files, hub
from ovsgt.runtime.code import logic_digest
from ovsgt.runtime.device import Precision, choose_device, resolve
from ovsgt.runtime.memory import keep_freed_memory
from ovsgt.viz.scene_graph import SceneGraph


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
    keep_freed_memory()
    folder = SHIPPED if folder is None else Path(folder).absolute()
    return Model(
        folder, choose_device(device), precision, os.fspath(detector) if detector else None
    )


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
        self.vocabulary = Vocabulary(self.network, folder)

    @property
    def predicates(self) -> list[str]:
        """The predicates that are offered by default. `card.predicates` has all trained ones."""
        own = self.card.predicates[: len(self.card.predicates) - self.card.kept]
        return list(self.settings.shown_predicates or own)

    @property
    def objects(self) -> list[str]:
        """The names that are looked for by default. `card.names` has all trained ones."""
        return list(self.settings.shown_names or self.card.names)

    @cached_property
    def frozen(self) -> FrozenModels:
        head, device = self.network.box_head, self.network.device
        return FrozenModels(self.folder, self.card, head, device, self.precision, self._detector)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides a graph, but for the photo and the request."""
        stored = [files.content_digest(self.folder / name) for name in (CARD, WEIGHTS)]
        names = [locate(self.folder, self.card, part) for part in self.card.pretrained]
        edits = [hub.fingerprint(name) for name in names if hub.files(name)]
        source = self._detector and self.frozen.source.key("")
        kinds = [f"ovsgt.encoders.regions.{encoder.kind}" for encoder in self.card.encoders]
        kinds += [f"ovsgt.detection.sources.{own.kind}"] if (own := self.card.detector) else []
        code = map(logic_digest, [__name__, *kinds])
        return files.digest([stored, edits, source, self.settings, self.precision, *code])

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
            objects: The names to look for, as a list or a comma list. By default, `self.objects`.
            predicates: Any phrases, in the same way. By default, `self.predicates`.
            boxes: Your own [N, 4], as x1, y1, x2, y2 in pixels of the upright photo; or
                supervision's `Detections`.
            labels: Any names for them. The model names the boxes that have none.
            size: The (width, height) that the boxes lie in.
            top: Give the N best relations, however unsure, as `evaluate` ranked them. By default,
                give the likely ones, each scored by its chance of being true.
            min_score: Give every pair of the graph whose best predicate scores this much.
            balance: With `top`, favour rare predicates. By default, the model's own.
        """
        request = Request.of(
            objects=objects, predicates=predicates, top=top, min_score=min_score, balance=balance
        )
        if _is_several(image):
            if boxes is not None or labels is not None:
                raise InputError("predict: boxes belong to one photo; give each photo its own call")
            graphs = self._graphs(image, request)
            return graphs if isinstance(image, Iterator) else list(graphs)
        return self.graph(
            *_checked("predict", cast(PhotoLike, image), boxes, labels, size), request
        )

    @torch.no_grad()
    def score(
        self,
        image: PhotoLike | None,
        *,
        boxes: Any,
        labels: Sequence[str | None] | None = None,
        predicates: Sequence[str] | str,
        size: tuple[int, int] | None = None,
    ) -> np.ndarray:
        """The chance [subject, object, phrase] that each phrase holds between two of your boxes.

        The arguments are those of `predict`. A box has no relation with itself.
        """
        request = Request.of(predicates=predicates)
        decoder, asked = self.decoder(request), list(map(words.normalise, request.predicates or ()))
        if "" in asked:
            raise InputError("score: a phrase is blank; remove it")
        objects, names = self._objects(*_checked("score", image, boxes, labels, size), request)
        return decoder.table(objects, names)[..., words.lookup(asked, decoder.scorer.predicates)]

    def ask(self, image: PhotoLike, subject: str, predicate: str, object: str) -> float:
        """The chance that the photo shows a `subject` that has this relation with an `object`."""
        return self.answer(image, subject, predicate, object).chance

    @torch.no_grad()
    def answer(self, image: PhotoLike, subject: str, predicate: str, object: str) -> Answer:
        """`ask`, with each `subject` in the photo and its own chance of having the relation."""
        if not all(isinstance(w, str) and words.normalise(w) for w in (subject, predicate, object)):
            raise InputError("ask: give a subject, a predicate and an object, each as text")
        request = Request(objects=(subject, object), predicates=(predicate,))
        if not self.card.knows_photos:
            raise InputError(f"ask: {self.folder} was trained without photos; give another model")
        decoder, names = self.decoder(request), self.names(request)
        nodes, _ = self.frozen.detected(as_photo(image), None)
        return answer(decoder, names, nodes, words.normalise(subject), words.normalise(object))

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
        decoder = self.decoder(request, _task(given))
        objects, names = self._objects(name, photo, given, request, passing)
        ranking = decoder.relate(objects, decoder.scores(objects, names), request.top)
        named, relations = (
            objects.records(names.words),
            _relations(ranking, decoder.scorer.predicates),
        )
        if given:
            given.carry_over(named)
        width, height = objects.nodes.sizes[0].tolist()
        glimpsed = {} if objects.written is None else names.glimpsed(objects.written)
        return SceneGraph(name, width, height, named, relations, photo, glimpsed=glimpsed)

    def _objects(
        self,
        name: str,
        photo: Image.Image | None,
        given: Given | None,
        request: Request,
        passing: PhotoPass | None = None,
    ) -> tuple[Objects, Names]:
        decoder, visible = self.decoder(request, _task(given)), photo and self.card.knows_photos
        names = self.names(request, given.names if given else [])
        if given and (visible or _task(given) == "predcls"):
            nodes = self.frozen.given(photo if visible else None, given, passing)
            return decoder.given(nodes, given.with_vocabulary(names.words, []).labels, names), names
        if photo and visible:
            nodes, classes = self.frozen.detected(photo, passing)
            return decoder.detected(nodes, classes, self.frozen.source.classes, names), names
        cause = f"{self.folder} was trained without photos" if photo else "there is no photo"
        raise InputError(
            f"{name}: {cause}, so objects cannot be found or named; give labelled boxes"
        )

    def names(self, request: Request, given: Sequence[str] = ()) -> Names:
        """Those that a request offers to the namer, and those of `given` boxes."""
        offered = tuple(self.objects) if request.objects is None else request.objects
        return self.vocabulary.names(offered, tuple(given), self.settings.names)

    def decoder(self, request: Request, task: str = "sgdet") -> Decoder:
        asked: dict[str, Any] = {"balance": request.balance, "min_score": request.min_score}
        params = replace(
            self.settings.for_task(task) if request.top else self.settings.for_display(),
            **{name: value for name, value in asked.items() if value is not None},
        )
        offered = tuple(self.predicates) if request.predicates is None else request.predicates
        return self.vocabulary.decoder(offered, params)


def _task(given: Scenes | None) -> str:
    return "sgdet" if not given else "predcls" if (given.labels >= 0).all() else "sgcls"


def _checked(
    caller: str, image: PhotoLike | None, boxes: Any, labels: Any, size: tuple[int, int] | None
) -> tuple[str, Image.Image | None, Given | None]:
    """One photo's name, its pixels and its given boxes."""
    name, photo = name_of(image), None if image is None else as_photo(image)
    if boxes is None and (photo is None or labels is not None or caller == "score"):
        alone = "" if caller == "score" else "a photo alone, or "
        raise InputError(f"{caller}: give {alone}boxes with or without labels")
    record = None if boxes is None else as_record(name, boxes, labels, size)
    return name, photo, given_boxes(record, photo, caller) if record else None


def _relations(ranking: Ranking, predicates: list[str]) -> list[Relation]:
    ranked = zip(ranking.relations.tolist(), ranking.scores, strict=True)
    return [Relation(s, predicates[p], o, short(score)) for (s, p, o), score in ranked]
