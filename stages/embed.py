"""Predicates and object names → text embeddings."""

import json
from dataclasses import replace
from pathlib import Path

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.encoders.text import TextParams
from ovsgt.encoders.word_cache import embed
from ovsgt.runtime import files
from ovsgt.runtime.device import announce, default_device
from stages.common import ANNOTATIONS, TEXT, cache, read_params, section


def with_prompts_of(start: Path, params: TextParams) -> TextParams:
    """A model that starts from another takes its prompts, so that all its words are comparable."""
    if not (card := start / "model.json").is_file():
        return params
    text = json.loads(card.read_bytes())["text"]
    return replace(params, **{name: text[name] for name in ("name_prompts", "predicate_prompts")})


if __name__ == "__main__":
    with exit_on_error():
        params, data = read_params(TextParams, "text"), files.load(ANNOTATIONS, Annotations)
        params = with_prompts_of(Path(section("train")["init"]), params)
        announce(device := default_device(), "fp32")
        files.save(TEXT, embed(data.names, data.predicates, params, device, cache()))
