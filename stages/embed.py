"""Predicates and object names → text embeddings."""

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.encoders.text import TextParams, embed
from ovsgt.runtime import files
from ovsgt.runtime.device import default_device
from stages.common import ANNOTATIONS, TEXT, read_params

if __name__ == "__main__":
    with exit_on_error():
        params, data = read_params(TextParams, "text"), files.load(ANNOTATIONS, Annotations)
        files.save(TEXT, embed(data.names, data.predicates, params, default_device()))
