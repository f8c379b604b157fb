"""Transformers' DETR with its defaults, a photo at a time, into HDF5."""

import sys
from pathlib import Path
from typing import Any

import h5py
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForObjectDetection, logging

from ovsgt.runtime.device import default_device

NAME = "facebook/detr-resnet-50"


class PlainDetector:
    def __init__(self) -> None:
        logging.set_verbosity_error()
        self.processor = AutoImageProcessor.from_pretrained(NAME)
        self.model = AutoModelForObjectDetection.from_pretrained(NAME).to(default_device())

    @torch.no_grad()
    def __call__(self, path: Path) -> dict[str, Any]:
        photo = Image.open(path).convert("RGB")
        output = self.model(**self.processor(photo, return_tensors="pt").to(self.model.device))
        found = self.processor.post_process_object_detection(output, 0, [photo.size[::-1]])[0]
        return {
            name: x.cpu() for name, x in (found | {"features": output.last_hidden_state[0]}).items()
        }


if __name__ == "__main__":
    detector = PlainDetector()
    with h5py.File("plain.h5", "w") as file:
        for path in sorted(Path(sys.argv[1]).iterdir()):
            for name, values in detector(path).items():
                file[f"{path.name}/{name}"] = values.numpy()
