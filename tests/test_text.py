import shutil

import numpy as np
import pytest
import torch
from huggingface_hub import errors, hf_hub_download
from torch.nn import functional as F
from transformers import CLIPModel, CLIPTokenizer

from ovsgt.core.errors import InputError
from ovsgt.encoders.text import TextEncoder, TextParams
from ovsgt.runtime import hub
from tests.helpers import CPU, section


def encoder(**changes):
    return TextEncoder(section(TextParams, "text", **changes), CPU.device)


@torch.no_grad()
def check_clip(ours, name):
    tokens = CLIPTokenizer.from_pretrained(name)(
        ["riding", "a riding"], padding=True, return_tensors="pt"
    )
    each = F.normalize(CLIPModel.from_pretrained(name).get_text_features(**tokens).pooler_output)
    found = ours(["on", "riding"], ["{}", "a {}"])
    np.testing.assert_allclose(found[1], F.normalize(each.sum(0), dim=0), atol=1e-5)
    assert not np.allclose(found[0], found[1], atol=1e-3)


def test_clip_embeddings_are_the_mean_of_their_prompts(tiny_clip):
    check_clip(encoder(model=str(tiny_clip)), tiny_clip)


def test_the_paper_s_clip():
    name = "openai/clip-vit-base-patch32"
    try:
        hf_hub_download(name, "config.json")
    except errors.LocalEntryNotFoundError, errors.HfHubHTTPError:
        pytest.skip(f"the Hub is out of reach, or refuses {name}")
    check_clip(encoder(model=name), hub.locate(name))


def test_a_model_without_its_tokenizer_is_refused(tiny_clip, tmp_path):
    shutil.copytree(tiny_clip, tmp_path / "clip", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(InputError, match="tokenizer"):
        encoder(model=str(tmp_path / "clip"))


def test_siglip_knows_synonyms_and_a_word_does_not_depend_on_its_list():
    siglip = encoder()
    under, beneath, eating = siglip(["under", "beneath", "eating"], ["a dog {} a car"])
    assert under @ beneath > under @ eating + 0.03
    assert np.array_equal(siglip(["eating"], ["a dog {} a car"])[0], eating)


def test_a_prompt_needs_a_place_for_the_word():
    with pytest.raises(InputError, match=r"text\.name_prompts"):
        section(TextParams, "text", name_prompts=["a photo"])
