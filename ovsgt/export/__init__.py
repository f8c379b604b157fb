"""A model as ONNX, for a chosen vocabulary. It needs the extra `export`."""

from importlib.util import find_spec

from ovsgt.core.errors import InputError

if not all(map(find_spec, ["onnx", "onnxscript"])):
    raise InputError(
        "exporting needs the extra `export`; in your clone, run pip install '.[export]'"
    )
