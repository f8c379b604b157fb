"""Pretrained models, by their name on the Hugging Face Hub or from a folder."""

from pathlib import Path
from typing import Any

from ovsgt.core.errors import ModelError
from ovsgt.runtime import files


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Call `loader.from_pretrained`, with no remote code and a one-line error."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise _unavailable(name, error) from None


def revision(name: str) -> str:
    """A digest of the model's weights: the same for the Hub's copy and for a folder's."""
    from transformers.utils import cached_file

    try:
        weights = Path(cached_file(name, "model.safetensors") or name)
    except (OSError, ValueError) as error:
        raise _unavailable(name, error) from None
    return files.content_digest(weights)


def check_revision(name: str, found: str, expected: str) -> None:
    if found != expected:
        raise ModelError(
            f"{name}: its weights ({found}) are not those that the model was trained with "
            f"({expected}); restore them, or train again"
        )


def _unavailable(name: str, error: Exception) -> ModelError:
    cause = str(error).strip().partition("\n")[0]
    return ModelError(
        f"model {name} could not be loaded ({cause}); check its name and the connection, "
        "or give a folder that holds model.safetensors"
    )
