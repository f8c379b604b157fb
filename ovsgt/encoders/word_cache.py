"""Text embeddings through a cache. The encoder is loaded only for a word never met before."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import torch

from ovsgt.encoders.text import BATCH, TextEmbeddings, TextEncoder, TextParams
from ovsgt.runtime import files, hub
from ovsgt.runtime.cache import Cache
from ovsgt.runtime.code import logic_digest
from ovsgt.runtime.progress import progress


class WordCache:
    def __init__(
        self,
        params: TextParams,
        revision: str,
        device: torch.device,
        cache: Cache,
        trim: bool = False,
    ) -> None:
        """`revision` is that of the weights which the words must be embedded with.

        With `trim`, the cache is brought within its limit whenever it has grown.
        """
        self.trim = trim
        self.params, self.revision, self.device, self.cache = params, revision, device, cache

    @cached_property
    def _encoder(self) -> TextEncoder:
        hub.check_revision(self.params.model, hub.revision(self.params.model), self.revision)
        return TextEncoder(self.params, self.device)

    @cached_property
    def _key(self) -> list[str]:
        """A folder's tokenizer can be edited. The Hub's files need not be at hand."""
        model = self.params.model
        edits = hub.fingerprint(model) if hub.files(model) else ""
        return [self.revision, edits, self.device.type, logic_digest(__name__)]

    def embed(self, words: Sequence[str], prompts: Sequence[str]) -> list[np.ndarray]:
        """A unit vector [T] for each word."""
        keys = {word: files.digest([self._key, prompts, word]) for word in words}
        new = [word for word in keys if keys[word] not in self.cache]
        for start in progress(range(0, len(new), BATCH), "Embedding words"):
            some = new[start : start + BATCH]
            for word, vector in zip(some, self._encoder(some, prompts), strict=True):
                self.cache.fetch(keys[word], partial(dict, vector=vector))
        if new and self.trim:
            self.cache.trim()

        def again(word: str) -> dict[str, np.ndarray]:
            return {"vector": self._encoder([word], prompts)[0]}

        return [self.cache.fetch(keys[word], partial(again, word))["vector"] for word in words]


def embed(
    names: Sequence[str],
    predicates: Sequence[str],
    params: TextParams,
    device: torch.device,
    cache: Cache,
) -> TextEmbeddings:
    words = WordCache(params, hub.revision(params.model), device, cache)
    return TextEmbeddings(
        names=np.stack(words.embed(names, params.name_prompts)),
        predicates=np.stack(words.embed(predicates, params.predicate_prompts)),
        provenance=vars(params) | {"revision": words.revision},
    )
