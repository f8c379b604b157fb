"""Photos and annotated boxes → a folder for `detector.model`."""

from pathlib import Path

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.runtime import files, hub
from ovsgt.runtime.distributed import launch
from ovsgt.training.finetuning import FinetuneParams, finetune
from stages.common import ANNOTATIONS, fingerprint, read_params, scratch, section

DETECTOR = Path("data/detector")

if __name__ == "__main__":
    with exit_on_error():
        params, root = read_params(FinetuneParams, "finetune"), Path(section("data")["root"])
        with launch("stages.finetune") as dist:
            data = files.load(ANNOTATIONS, Annotations)
            photos = [files.stamp(root / photo) for photo in data.photos if photo]
            key = fingerprint([params, hub.revision(params.model), photos], ANNOTATIONS)
            with scratch("finetune", key, dist.is_main) as folder:
                history = finetune(data, root, params, DETECTOR, dist=dist, scratch=folder)
            if dist.is_main:
                best = max(reversed(history), key=lambda row: row["validation"])
                print(
                    f"Kept epoch {best['epoch']}, whose ceiling on validation is "
                    f"{best['validation']:.1f}. To use it, set detector.model={DETECTOR}"
                )
