"""Detectors and encoders of the real architectures, with a few random weights."""

import string

import torch
import transformers as hf


def detector(folder, family="detr", seed=0, **changes):
    torch.manual_seed(seed)
    backbone = hf.RTDetrResNetConfig if family == "rt_detr" else hf.ResNetConfig
    stages = backbone(
        embedding_size=8, hidden_sizes=[8, 16, 24, 32], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    options = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 32}
    options |= {"decoder_ffn_dim": 32, "num_queries": 12, "init_std": 0.3}
    options |= {"id2label": {0: "person", 1: "kite", 2: "dining table"}}
    processor = hf.DetrImageProcessor()
    if family == "rt_detr":
        options |= {"encoder_in_channels": [16, 24, 32], "encoder_hidden_dim": 32}
        options |= {"decoder_in_channels": [32] * 3}
        processor = hf.RTDetrImageProcessor(size={"height": 96, "width": 96})
    config = hf.AutoConfig.for_model(family, backbone_config=stages, **options | changes)
    model = hf.AutoModelForObjectDetection.from_config(config)
    for name, buffer in model.named_buffers():
        if name.endswith(("running_mean", "running_var")):
            buffer += torch.rand_like(buffer) / 4
    if family == "detr":  # Else all its queries find the same box.
        model.model.query_position_embeddings.weight.data *= 30
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def clip(folder):
    torch.manual_seed(0)
    letters = string.ascii_lowercase + string.digits
    tokens = [
        *letters,
        *(f"{letter}</w>" for letter in letters),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    tokenizer = hf.CLIPTokenizer(vocab={token: n for n, token in enumerate(tokens)}, merges=[])
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    tower |= {"num_attention_heads": 2}
    text = {"vocab_size": len(tokens), "max_position_embeddings": 40}
    text |= {"bos_token_id": len(tokens) - 2, "eos_token_id": len(tokens) - 1}
    config = hf.CLIPConfig(
        text_config=tower | text,
        vision_config=tower | {"image_size": 32, "patch_size": 8},
        projection_dim=12,
    )
    hf.CLIPModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    hf.CLIPImageProcessor().save_pretrained(folder)
    return folder


def dinov2(folder, family="dinov2"):
    torch.manual_seed(0)
    options = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.AutoConfig.for_model(family, image_size=56, patch_size=14, **options)
    hf.AutoModel.from_config(config).save_pretrained(folder)
    hf.BitImageProcessor().save_pretrained(folder)
    return folder


def other(folder, family):
    """The models of the manual's examples of extending."""
    torch.manual_seed(0)
    if family == "yolos":
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = hf.YolosConfig(
            intermediate_size=16, num_detection_tokens=9, initializer_range=0.3, **sizes
        )
        model = hf.YolosForObjectDetection(config)
        model.vit.embeddings.detection_tokens.data.normal_()  # Else all find the same box.
    else:
        model = hf.ResNetModel(hf.ResNetConfig(hidden_sizes=[8, 16], depths=[1, 1]))
    model.save_pretrained(folder)
    hf.BitImageProcessor().save_pretrained(folder)
    return folder
