"""What `photos.h5` holds. It has no labels or splits, so editing those leaves it as it is."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ovsgt.core.scenes import Annotations
from ovsgt.runtime import files
from ovsgt.runtime.progress import progress


@dataclass(frozen=True, kw_only=True)
class PhotoList:
    """A data set's F photos."""

    paths: list[str]  # Below the data set's folder, sorted.
    digests: list[str]  # Of the files' bytes.
    sizes: np.ndarray  # [F, 2] width and height

    def digests_of(self, data: Annotations) -> list[str]:
        """The digest of each image's photo, or "" if it has none."""
        digests = dict(zip(self.paths, self.digests, strict=True))
        return [digests.get(path, "") for path in data.photos]


def list_photos(data: Annotations, root: Path) -> PhotoList:
    images = {path: image for image, path in enumerate(data.photos) if path}
    paths = sorted(images)
    with ThreadPoolExecutor() as pool:
        digests = pool.map(files.content_digest, (root / path for path in paths))
        return PhotoList(
            paths=paths,
            digests=list(progress(digests, "Reading photos", total=len(paths), unit="photo")),
            sizes=data.sizes[[images[path] for path in paths]],
        )
