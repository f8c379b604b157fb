"""Embeddings of predicates and object names, from any CLIP-family text encoder (§3.3.3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import AfterValidator, Field
from torch.nn import functional as F

from ovsgt.core.errors import InputError, ModelError
from ovsgt.core.params import params
from ovsgt.runtime import hub
from ovsgt.runtime.progress import progress

BATCH = 8


def _has_gap(prompt: str) -> str:
    if "{}" not in prompt:
        raise ValueError("a prompt needs {} where the word goes")
    return prompt


Prompts = Annotated[list[Annotated[str, AfterValidator(_has_gap)]], Field(min_length=1)]


@params
class TextParams:
    model: str
    name_prompts: Prompts
    predicate_prompts: Prompts


@dataclass(frozen=True, kw_only=True)
class TextEmbeddings:
    """What `text.h5` holds: unit vectors, in the order of the data set's vocabulary."""

    names: np.ndarray  # [V, T]
    predicates: np.ndarray  # [P, T]
    provenance: dict[str, Any]  # The encoder's params and revision.


class TextEncoder:
    def __init__(self, params: TextParams, device: torch.device) -> None:
        from transformers import AutoModel, AutoTokenizer

        self.model = hub.load_pretrained(AutoModel, params.model)
        if not hasattr(self.model, "get_text_features"):
            raise InputError(
                f"text.model {params.model} has no text tower; give a CLIP-family model"
            )
        self.model.vision_model = None
        self.model.eval().to(device)
        self.tokenizer = hub.load_pretrained(AutoTokenizer, params.model)
        if self.tokenizer.get_vocab().keys() <= set(self.tokenizer.all_special_tokens):
            raise ModelError(  # transformers makes up an empty one, to which all words are alike.
                f"text.model {params.model} has no tokenizer; put its files beside the weights"
            )
        self.device = device

    @torch.inference_mode()
    def __call__(self, words: Sequence[str], prompts: Sequence[str]) -> np.ndarray:
        """The mean direction [words, T] of each word's prompts.

        Every batch has one shape. SigLIP was trained on fully padded text, and it keeps a word's
        embedding the same to the bit whatever else is in the vocabulary.
        """
        texts = [prompt.replace("{}", word) for word in words for prompt in prompts]
        length = self.model.config.text_config.max_position_embeddings
        parts = []
        for start in progress(range(0, len(texts), BATCH), "Embedding"):
            tokens = self.tokenizer(
                (texts[start : start + BATCH] + [""] * BATCH)[:BATCH],
                padding="max_length",
                max_length=length,
                truncation=True,
                return_tensors="pt",
            )
            parts.append(self.model.get_text_features(**tokens.to(self.device)).pooler_output.cpu())
        vectors = F.normalize(torch.cat(parts)[: len(texts)]).view(len(words), len(prompts), -1)
        return F.normalize(vectors.mean(dim=1)).numpy()
