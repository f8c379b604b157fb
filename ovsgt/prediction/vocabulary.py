"""A caller's words, checked and embedded. The last few lists are remembered."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ovsgt.core import grammar, words
from ovsgt.core.errors import InputError, some
from ovsgt.decoding.credit import Fitted
from ovsgt.decoding.decoder import Decoder
from ovsgt.decoding.names import Names
from ovsgt.decoding.params import DecodingParams
from ovsgt.decoding.scores import PredicateScorer
from ovsgt.encoders.text import TextParams
from ovsgt.encoders.word_cache import WordCache
from ovsgt.model.folder import locate
from ovsgt.model.network import Network
from ovsgt.runtime.cache import Cache


class Vocabulary:
    def __init__(self, network: Network, folder: Path, cache: Cache | None = None) -> None:
        """Embeddings are kept in the `cache`, by default the user's."""
        self.network, self.card, self.folder = network, network.card, folder
        text = self.card.text
        self.words = WordCache(
            TextParams(
                model=locate(folder, self.card, text),
                name_prompts=text.name_prompts,
                predicate_prompts=text.predicate_prompts,
            ),
            text.revision,
            network.device,
            cache or Cache.of_user(),
            trim=True,
        )
        self.names = lru_cache(maxsize=3)(self._names)
        self.decoder = lru_cache(maxsize=3)(self._decoder)

    def _names(self, asked: tuple[str, ...], given: tuple[str, ...], fitted: Fitted) -> Names:
        """The `asked` names are offered to the namer. The `given` ones are those of given boxes."""
        offered, trained = words.vocabulary(asked, "objects"), set(self.card.names)
        if not offered:
            raise InputError("objects: the list is empty; give at least one name")
        if self.card.text_columns is None and (unknown := [w for w in offered if w not in trained]):
            raise InputError(
                f"objects: {self.folder} was not trained on {some(unknown)}, and has no encoder "
                "that compares a box with a word; remove it, or train with the encoder clip_masked"
            )
        new = [word for word in dict.fromkeys([*offered, *given]) if word not in trained]
        return Names.of(self.network, new, self.embed_names(new), offered, fitted)

    def _decoder(self, asked: tuple[str, ...], params: DecodingParams) -> Decoder:
        predicates, trained = words.vocabulary(asked, "predicates"), set(self.card.predicates)
        if not predicates:
            raise InputError("predicates: the list is empty; give at least one phrase")
        new = [predicate for predicate in predicates if predicate not in trained]
        if negated := list(filter(grammar.is_negated, new)):
            raise InputError(
                f"predicates: the model cannot judge a negation such as {some(negated)}; ask for "
                "the plain phrase, and take the subjects that lack it, as `ovsgt ask` lists them"
            )
        return Decoder(
            PredicateScorer(self.network, predicates, self.embed_predicates(new), params)
        )

    def embed_names(self, names: Sequence[str]) -> Tensor:
        return self._embed(names, self.card.text.name_prompts)

    def embed_predicates(self, phrases: Sequence[str]) -> Tensor:
        return self._embed(phrases, self.card.text.predicate_prompts)

    def _embed(self, phrases: Sequence[str], prompts: Sequence[str]) -> Tensor:
        rows = np.array(self.words.embed(phrases, prompts), dtype=np.float32)
        return torch.from_numpy(rows.reshape(-1, self.card.text_width))
