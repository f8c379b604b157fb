"""Text embeddings at prediction time. The encoder is loaded only for a word never met before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import torch

from ovsgt.encoders.text import TextEncoder, TextParams
from ovsgt.runtime import files, hub
from ovsgt.runtime.progress import progress

FLUSH_WORDS = 256  # New words are saved in files of this many, so an interruption loses few.


class WordCache:
    """Keeps what it embeds in the user's cache folder, under the encoder's revision and prompts."""

    def __init__(self, provenance: dict[str, Any], device: torch.device) -> None:
        self.revision, self.device = provenance["revision"], device
        self.params = TextParams(**{k: v for k, v in provenance.items() if k != "revision"})
        self._met: dict[Path, dict[str, np.ndarray]] = {}

    @cached_property
    def _encoder(self) -> TextEncoder:
        encoder = TextEncoder(self.params, self.device)
        hub.check_revision(self.params.model, encoder.revision, self.revision)
        return encoder

    def embed(self, words: Sequence[str], prompts: Sequence[str]) -> list[np.ndarray]:
        if not words:
            return []
        folder = platformdirs.user_cache_path("ovsgt") / files.digest([self.revision, prompts])
        if folder not in self._met:
            parts = (files.load(path, _Words) for path in sorted(folder.glob("*.h5")))
            self._met[folder] = {
                w: v for part in parts for w, v in zip(part.words, part.vectors, strict=True)
            }
        met = self._met[folder]
        new = [word for word in words if word not in met]
        for start in progress(range(0, len(new), FLUSH_WORDS), "New words"):
            some = new[start : start + FLUSH_WORDS]
            part = _Words(some, self._encoder(some, prompts))
            files.save(folder / f"{files.digest(some)}.h5", part)
            met.update(zip(part.words, part.vectors, strict=True))
        return [met[word] for word in words]


@dataclass(frozen=True)
class _Words:
    words: list[str]
    vectors: np.ndarray
