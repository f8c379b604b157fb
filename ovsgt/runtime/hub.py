"""Pretrained models, by their name on the Hugging Face Hub or from a folder.

A name is first turned into a folder, and transformers sees only that. So it can neither fall back
to a pickle nor ask the Hub for a conversion, and what is hashed is what is loaded.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub as hf
import numpy as np
from huggingface_hub import errors
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import filter_repo_objects, httpx
from safetensors import SafetensorError
from tqdm import tqdm

from ovsgt.core.errors import ModelError, some
from ovsgt.core.params import params
from ovsgt.runtime.cache import Cache
from ovsgt.runtime.files import content_digest, digest, stamp

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
SETTINGS = ["config.json", "*processor_config.json", "tokenizer.json", "tokenizer_config.json"]
SETTINGS += ["special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt", "*.model"]
CONVERTER = "SFconvertbot"  # The Hub's own account, which offers safetensors in pull requests.


@params
class Pretrained:
    """A frozen model that a trained one rests on."""

    model: str  # Its name on the Hub, or the folder that it came from.
    revision: str  # A digest of its weights.


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Call `loader.from_pretrained`. A model comes in fp32, with every weight from its files."""
    import transformers

    folder = locate(name)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options |= {"trust_remote_code": False}
    with _explained(name):
        # Told by name, since importing the models' base class would cost a config two seconds.
        if not (loader.__name__.startswith("AutoModel") or hasattr(loader, "state_dict")):
            return loader.from_pretrained(folder, **options)
        options |= {"use_safetensors": True, "ignore_mismatched_sizes": True}
        options |= {"use_kernels": False}  # They are compiled code from the Hub, for a GPU.
        model, report = loader.from_pretrained(
            folder, output_loading_info=True, **{"dtype": "float32"} | options
        )
        if unset := {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}:
            raise ValueError(f"it has no weights that fit {some(sorted(unset))}")
        return model


def revision(name: str) -> str:
    """A digest of the model's weights: the same for the Hub's copy and for a folder's."""
    digests = [_hash(path, stamp(path)) for path in _weights(locate(name))]
    return digests[0] if len(digests) == 1 else digest(digests)


def fingerprint(name: str) -> str:
    """A digest of all that decides the model's output: weights, config, tokenizer and so on."""
    return digest([(path.name, _hash(path, stamp(path))) for path in files(locate(name))])


def check_revision(name: str, found: str, expected: str) -> None:
    if found != expected:
        raise ModelError(
            f"{name}: its weights ({found}) are not those that the model was trained with "
            f"({expected}); restore them, or train again"
        )


def files(folder: str | Path) -> list[Path]:
    """The files that make up the model in a folder. A name on the Hub has none."""
    root = Path(folder)
    with _explained(str(folder)):
        paths = {
            *_weights(root),
            *(p for pattern in (INDEX, *SETTINGS) for p in root.glob(pattern)),
        }
    return sorted(filter(Path.is_file, paths))


def locate(name: str) -> Path:
    """The folder that holds a model. The Hub is asked only for one that is not yet in the cache."""
    with _explained(name):
        folder = Path(name) if Path(name).is_dir() else _cached(name) or _download(name)
        for path in (folder / "config.json", *_weights(folder)):
            if not path.is_file():
                raise ValueError(f"it has no {path.name}")
        config = json.loads((folder / "config.json").read_bytes())
        if "transformers_weights" in config or (folder / "adapter_config.json").exists():
            raise ValueError(f"it points to other weights than {WEIGHTS}")
        return folder


def _weights(folder: Path) -> list[Path]:
    """Where the weights belong, whether or not they are there: one file, or an index's shards."""
    if (folder / WEIGHTS).exists() or not (folder / INDEX).exists():
        return [folder / WEIGHTS]
    shards = sorted(set(json.loads((folder / INDEX).read_bytes())["weight_map"].values()))
    if not all(shard == f"{Path(shard).stem}.safetensors" for shard in shards):
        raise ValueError(f"{INDEX} lists more than safetensors beside it")
    return [folder / shard for shard in shards]


@cache
def _hash(path: Path, stamped: tuple[int, ...]) -> str:
    """Reading the weights would take a tenth of a command's start, so their digest is kept."""
    kept, key = Cache.of_user(), digest([str(path.absolute()), stamped])
    if found := kept.get(key):
        return found["digest"].tobytes().hex()
    content = content_digest(path)
    with suppress(OSError):  # A container's home is often read-only.
        kept.put(key, {"digest": np.frombuffer(bytes.fromhex(content), np.uint8)})
    return content


class _Bar(tqdm):
    """Shown only for a slow download, and only on a terminal."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options | {"disable": None, "delay": 2, "leave": False})


def _snapshot(name: str, ref: str, offline: bool = False) -> Path | None:
    """The files that loading needs from one branch or pull request, if it has safetensors."""

    def get(patterns: list[str]) -> Path:
        options: dict[str, Any] = {"allow_patterns": patterns, "ignore_patterns": "*/*"}
        options |= {"revision": ref, "local_files_only": offline, "tqdm_class": _Bar}
        return Path(hf.snapshot_download(name, **options))

    folder = get([*SETTINGS, WEIGHTS, INDEX])
    if (folder / WEIGHTS).exists():
        return folder
    return get([path.name for path in _weights(folder)]) if (folder / INDEX).exists() else None


def _cached(name: str) -> Path | None:
    """A copy that is known to be whole, found without the network."""
    with suppress(
        errors.HFValidationError, errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError
    ):
        main = _sources(hf.get_cached_repo_tree(name))
        if folder := _snapshot(name, "main", offline=True):
            return folder
        refs = Path(hf.constants.HF_HUB_CACHE, repo_folder_name(repo_id=name, repo_type="model"))
        for ref in sorted(f"refs/pr/{path.name}" for path in refs.glob("refs/refs/pr/*")):
            with suppress(errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError):
                same = _sources(hf.get_cached_repo_tree(name, revision=ref)) == main
                if same and (folder := _snapshot(name, ref, offline=True)):
                    return folder
    return None


def _download(name: str) -> Path:
    """The main branch, or else the Hub's conversion of that branch's weights."""
    parent = Path(name).parent
    if parent != Path() and parent.is_dir():  # Such as data/detector, before it is made.
        raise errors.HFValidationError(name)
    if folder := _snapshot(name, "main"):
        return folder
    api = hf.HfApi()
    main = _sources(api.list_repo_tree(name))
    for offer in api.get_repo_discussions(name, author=CONVERTER, discussion_status="open"):
        if offer.author == CONVERTER and (ref := offer.git_reference):
            same = _sources(api.list_repo_tree(name, revision=ref)) == main
            if same and (folder := _snapshot(name, ref)):
                return folder
    raise ValueError("the Hub has no safetensors of it, and pickled weights are never read")


def _sources(tree: Iterable[Any]) -> dict[str, str]:
    """The versions of the files that a conversion is made from, and leaves as they were."""
    blobs = {entry.path: entry.blob_id for entry in tree if isinstance(entry, hf.RepoFile)}
    names = filter_repo_objects(
        blobs, allow_patterns=[*SETTINGS, "pytorch_model*.bin"], ignore_patterns="*/*"
    )
    return {name: blobs[name] for name in names}


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turn the libraries' errors into one line."""
    folder = Path(name).absolute()
    try:
        yield
    except errors.HFValidationError:
        raise ModelError(
            f"model {name} could not be loaded: there is no folder {folder}; "
            "restore it, or correct the name"
        ) from None
    except errors.RepositoryNotFoundError:
        raise ModelError(
            f"model {name} could not be loaded: there is no folder {folder}, and the Hub shows no "
            "such model; correct the name, or run `hf auth login` if it is private or gated"
        ) from None
    except errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled, httpx.HTTPError:
        raise ModelError(
            f"model {name} could not be loaded: there is no folder {folder}, and neither the cache "
            f"nor the Hub gave a copy; restore the folder, or run `ovsgt fetch {name}` where the "
            "Hub answers"
        ) from None
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"model {name} could not be loaded: {cause}; give a whole model in safetensors"
        ) from None
