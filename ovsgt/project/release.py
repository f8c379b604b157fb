"""The files that this release ships, and a project's record of those that it last took."""

from pathlib import Path

from ovsgt.core.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the repository's files inside the package (see pyproject.toml).
SOURCE = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parent
RECORD = Path(".ovsgt")
FINETUNE = "stages/finetune.yaml"
PIPELINES = "dvc.yaml", FINETUNE


def recorded(name: str, record: Path = RECORD) -> Path:
    """The unedited copy of a shipped file. Its suffix keeps git and DVC from acting on it."""
    return record / f"{name}.shipped"


def check() -> None:
    """Refuse to run linked code under the stages of another release, which would miss changes."""
    if Path("stages").is_symlink() and not all(
        recorded(name).exists() and recorded(name).read_bytes() == (SOURCE / name).read_bytes()
        for name in PIPELINES
    ):
        raise InputError("this project was laid out by another release; run `ovsgt init .`")
