"""OV-SGT: scene graphs from photos, over any predicates that you name.

>>> model = ovsgt.load()
>>> print(model.predict("photo.jpg", predicates=["riding", "feeding"]))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ovsgt.core.errors import InputError
    from ovsgt.data.label_studio import from_label_studio, to_label_studio
    from ovsgt.prediction.model import Model, load
    from ovsgt.prediction.searching import search
    from ovsgt.video.events import events as events
    from ovsgt.video.watch import watch as watch
    from ovsgt.viz.scene_graph import SceneGraph

# `events` and `watch` need an extra.
__all__ = ["InputError", "Model", "SceneGraph", "load", "search"]
__all__ += ["from_label_studio", "to_label_studio"]

_HOMES = {
    "InputError": "core.errors",
    "Model": "prediction.model",
    "SceneGraph": "viz.scene_graph",
    "events": "video.events",
    "from_label_studio": "data.label_studio",
    "load": "prediction.model",
    "search": "prediction.searching",
    "to_label_studio": "data.label_studio",
    "watch": "video.watch",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a stage or `--help` pays for nothing else."""
    if name not in _HOMES:
        raise AttributeError(f"module 'ovsgt' has no attribute {name!r}")
    return getattr(import_module(f"ovsgt.{_HOMES[name]}"), name)
