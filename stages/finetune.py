"""Photos and annotated boxes → a folder for `detector.model`."""

from pathlib import Path

from ovsgt.core.errors import exit_on_error
from ovsgt.core.scenes import Annotations
from ovsgt.data import seen
from ovsgt.data.photo_list import PhotoList
from ovsgt.runtime import files, hub
from ovsgt.runtime.distributed import launch
from ovsgt.training.finetuning import FinetuneParams, finetune
from stages.common import ANNOTATIONS, PHOTOS, fingerprint, read_params, scratch, section

DETECTOR = Path("data/detector")

if __name__ == "__main__":
    with exit_on_error():
        params, root = read_params(FinetuneParams, "finetune"), Path(section("data")["root"])
        with launch("stages.finetune") as dist:
            dist.announce(params.precision)
            data = files.load(ANNOTATIONS, Annotations)
            marks = seen.marks(data, files.load(PHOTOS, PhotoList).digests_of(data))
            key = fingerprint([params, hub.fingerprint(params.model)], ANNOTATIONS, PHOTOS)
            with scratch("finetune", key, dist.is_main) as folder:
                history, best = finetune(
                    data, marks, root, params, DETECTOR, dist=dist, scratch=folder
                )
            if dist.is_main:
                ceiling = history[best - 1]["validation"]
                print(
                    f"Kept epoch {best}, whose ceiling on validation is "
                    f"{ceiling:.1f}. To use it, set detector.model={DETECTOR}"
                )
