"""The scene graphs of many images, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ovsgt.core import ragged, words

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)


@dataclass(frozen=True, kw_only=True)
class Scenes:
    """I images with B boxes and R relations in all."""

    images: list[str]
    sizes: np.ndarray  # [I, 2] width and height; 0 where unknown
    box_offsets: np.ndarray  # [I + 1]
    boxes: np.ndarray  # [B, 4] x1, y1, x2, y2 in pixels
    labels: np.ndarray  # [B] indices into `names`; -1 for an unnamed box
    relation_offsets: np.ndarray  # [I + 1]
    relations: np.ndarray  # [R, 3] subject, predicate, object; boxes count from 0 in each image
    names: list[str]
    predicates: list[str]

    def __len__(self) -> int:
        return len(self.images)

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Each relation's subject [R] and object [R], as rows of `boxes`."""
        first = np.repeat(self.box_offsets[:-1], np.diff(self.relation_offsets))
        return first + self.relations[:, 0], first + self.relations[:, 2]

    def triples(self) -> np.ndarray:
        """One number [R] for each relation's (subject name, predicate, object name)."""
        subjects, objects = self.ends()
        pair = self.labels[subjects].astype(np.int64) * len(self.names) + self.labels[objects]
        return pair * len(self.predicates) + self.relations[:, 1]

    def counted_triples(self) -> np.ndarray:
        """Each distinct subject name, predicate and object name, with its count [n, 4]."""
        triples, counts = np.unique(self.triples(), return_counts=True)
        pairs, predicates = np.divmod(triples, len(self.predicates))
        subjects, objects = np.divmod(pairs, len(self.names))
        return np.stack([subjects, predicates, objects, counts], axis=1)

    def take(self, images: np.ndarray) -> Scenes:
        """Some of the images, in the order given."""
        boxes, box_offsets = ragged.take(self.box_offsets, images)
        relations, relation_offsets = ragged.take(self.relation_offsets, images)
        return Scenes(
            images=[self.images[image] for image in images],
            sizes=self.sizes[images],
            box_offsets=box_offsets,
            boxes=self.boxes[boxes],
            labels=self.labels[boxes],
            relation_offsets=relation_offsets,
            relations=self.relations[relations],
            names=self.names,
            predicates=self.predicates,
        )

    def keep_relations(self, mask: np.ndarray) -> Self:
        """Only the relations where `mask` [R] holds."""
        offsets = ragged.keep(self.relation_offsets, mask)
        return replace(self, relation_offsets=offsets, relations=self.relations[mask])

    def keep_boxes(self, mask: np.ndarray) -> Self:
        """Only the boxes where `mask` [B] holds, and the relations between them."""
        subjects, objects = self.ends()
        offsets = ragged.keep(self.box_offsets, mask)
        indices = np.zeros(len(mask), dtype=np.int32)
        indices[mask] = ragged.positions(offsets)
        return replace(
            self,
            box_offsets=offsets,
            boxes=self.boxes[mask],
            labels=self.labels[mask],
            relations=np.stack([indices[subjects], self.relations[:, 1], indices[objects]], axis=1),
        ).keep_relations(mask[subjects] & mask[objects])

    def with_vocabulary(self, names: list[str], predicates: list[str]) -> Self:
        """Number the words anew. A word that the new lists lack becomes -1."""
        relations = self.relations.copy()
        relations[:, 1] = words.lookup(self.predicates, predicates)[relations[:, 1]]
        labels = np.append(words.lookup(self.names, names), np.int32(-1))[self.labels]
        return replace(self, labels=labels, relations=relations, names=names, predicates=predicates)


@dataclass(frozen=True, kw_only=True)
class Annotations(Scenes):
    """A whole data set: what `prepare` writes."""

    splits: np.ndarray  # [I] TRAIN, VALIDATION or TEST
    photos: list[str]  # Paths below the data set's folder; "" where the photo is missing.
    params: dict[str, Any] = field(default_factory=dict)  # Those that it was prepared with.

    @property
    def has_photo(self) -> np.ndarray:
        return np.array([bool(photo) for photo in self.photos], dtype=bool)

    def split(self, split: int) -> np.ndarray:
        """The images of one split."""
        return np.flatnonzero(self.splits == split)

    def photographed(self, split: int) -> np.ndarray:
        """A split's images that have a photo and a box."""
        has_boxes = np.diff(self.box_offsets) > 0
        return np.flatnonzero(self.has_photo & has_boxes & (self.splits == split))


def share_vocabulary(parts: Sequence[Scenes]) -> list[Scenes]:
    """Give all parts the same sorted names and predicates."""
    names = sorted({name for part in parts for name in part.names})
    predicates = sorted({predicate for part in parts for predicate in part.predicates})
    return [part.with_vocabulary(names, predicates) for part in parts]


def concatenate(parts: Sequence[Scenes]) -> Scenes:
    """The images of all parts, one after another."""
    parts = share_vocabulary(parts)
    return Scenes(
        images=[image for part in parts for image in part.images],
        sizes=np.concatenate([part.sizes for part in parts]),
        box_offsets=ragged.to_offsets(np.concatenate([np.diff(p.box_offsets) for p in parts])),
        boxes=np.concatenate([part.boxes for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        relation_offsets=ragged.to_offsets(
            np.concatenate([np.diff(part.relation_offsets) for part in parts])
        ),
        relations=np.concatenate([part.relations for part in parts]),
        names=parts[0].names,
        predicates=parts[0].predicates,
    )
