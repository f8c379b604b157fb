"""Scene graphs of videos. It needs the extra `video`."""

from importlib.util import find_spec

from ovsgt.core.errors import InputError

if not all(map(find_spec, ["av", "scenedetect", "trackers"])):
    raise InputError("a video needs the extra `video`; in your clone, run pip install '.[video]'")
