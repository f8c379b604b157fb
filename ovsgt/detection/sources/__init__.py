"""The kinds of box source. `detector.kind` names a module here, which defines `Source`."""

import torch

from ovsgt.detection.source import BoxSource, DetectorParams
from ovsgt.runtime.plugins import load_kind


def load_source(params: DetectorParams, device: torch.device) -> BoxSource:
    return load_kind(__name__, params.kind).Source(params, device)
