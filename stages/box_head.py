"""Training photos and their annotated boxes → a head that finds such boxes."""

from pathlib import Path

from ovsgt.core.errors import exit_on_error
from ovsgt.core.params import parse
from ovsgt.core.scenes import Annotations
from ovsgt.runtime import files
from ovsgt.runtime.distributed import launch
from ovsgt.training.box_head import BoxHeadParams, train_head
from stages.common import ANNOTATIONS, BOX_HEAD, PHOTOS, fingerprint, scratch, section
from stages.photos import photo_passes


def read_head_params() -> BoxHeadParams:
    """`train.seed` is the one seed of all that is trained."""
    return parse(
        BoxHeadParams, section("box_head") | {"seed": section("train")["seed"]}, "box_head"
    )


if __name__ == "__main__":
    with exit_on_error():
        params = read_head_params()
        with launch("stages.box_head") as dist:
            dist.announce(params.precision)
            data, init = files.load(ANNOTATIONS, Annotations), Path(section("train")["init"])
            key = fingerprint(params, ANNOTATIONS, PHOTOS, *sorted(init.glob("model.*")))
            with scratch("box_head", key, dist.is_main) as folder:
                head = train_head(data, photo_passes(dist), params, folder, init)
                if dist.is_main:
                    head.save(BOX_HEAD)
