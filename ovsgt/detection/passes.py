"""Taking photos through backbones: at most once each, and not at all for what the cache holds."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from ovsgt.data.photo_list import PhotoList
from ovsgt.data.photos import read_photo
from ovsgt.runtime import files
from ovsgt.runtime.backbone import Backbone, Output
from ovsgt.runtime.cache import Arrays, Cache
from ovsgt.runtime.code import logic_digest
from ovsgt.runtime.distributed import Distributed

READ_AHEAD = 64
CPU_BATCH, GPU_BATCH = 1, 32
OUTPUT_SHARE = 1 / 5  # Of the cache, for one backbone's outputs. Those of all photos may not fit.


def batch_size(device: torch.device) -> int:
    """On a CPU, one photo at a time is fastest."""
    return CPU_BATCH if device.type == "cpu" else GPU_BATCH


@dataclass
class PhotoPass:
    """One photo, with the outputs of the backbones that it has been through."""

    read: Callable[[], Image.Image]
    digest: str = ""
    cache: Cache | None = None
    room: float = 0  # The most bytes of one backbone's output that the cache may keep.
    outputs: dict[Backbone, Output] = field(default_factory=dict)

    def through(self, backbone: Backbone) -> Output:
        if backbone not in self.outputs:
            if self.cache and (kept := self.cache.get(self._key(backbone))):
                maps = (torch.from_numpy(kept[str(n)]) for n in range(len(kept)))
                self.outputs[backbone] = tuple(m.to(backbone.device).movedim(-1, 0) for m in maps)
            else:
                self.keep(backbone, *backbone([backbone.resize(self.read())]))
        return self.outputs[backbone]

    def keep(self, backbone: Backbone, output: Output) -> None:
        """A cached output spares a pass for each epoch of the box head, and whenever boxes move."""
        self.outputs[backbone] = output
        if self.cache and backbone.is_cached and sum(m.nbytes for m in output) <= self.room:
            maps = {str(n): m.movedim(0, -1).cpu().numpy() for n, m in enumerate(output)}
            self.cache.put(self._key(backbone), maps)

    def has(self, backbone: Backbone) -> bool:
        return self.cache is not None and self._key(backbone) in self.cache

    def _key(self, backbone: Backbone) -> str:
        return files.digest([backbone.key, logic_digest(type(backbone).__module__), self.digest])

    def fetch(self, key: Callable[[str], str], compute: Callable[[], Arrays]) -> Arrays:
        """`compute`'s result, which the cache knows by the `key` of this photo's digest."""
        return self.cache.fetch(key(self.digest), compute) if self.cache else compute()


@dataclass(frozen=True)
class Passes:
    """A data set's photos."""

    photos: PhotoList
    root: Path
    cache: Cache
    dist: Distributed

    def __getitem__(self, index: int) -> PhotoPass:
        """The cache keeps the outputs of as many of the first photos as their share holds."""
        read = partial(read_photo, self.root / self.photos.paths[index])
        room = OUTPUT_SHARE * self.cache.limit / (index + 1)
        return PhotoPass(read, self.photos.digests[index], self.cache, room)

    def through(
        self, backbone: Backbone, todo: Sequence[int], label: str
    ) -> Iterator[tuple[int, PhotoPass]]:
        """This process's share of some photos, already through a backbone. All wait at the end."""
        todo = self.dist.gather(todo)[0]  # The processes may have seen the cache differently.
        if todo:
            shapes = {index: backbone.resize.size(*self.photos.sizes[index]) for index in todo}
            mine = self.dist.share(sorted(todo, key=shapes.__getitem__))
            passes = self._batched(backbone, mine)
            yield from self.dist.progress(passes, label, total=len(mine), unit="photo")
        self.dist.gather(None)

    def _batched(self, backbone: Backbone, indices: list[int]) -> Iterator[tuple[int, PhotoPass]]:
        """Only equal shapes share a batch."""
        cached = {index for index in indices if self[index].has(backbone)}
        yield from ((index, self[index]) for index in indices if index in cached)
        indices = [index for index in indices if index not in cached]
        size = batch_size(self.dist.device)
        numbered = enumerate(zip(indices, self._pixels(backbone, indices), strict=True))
        for _, group in groupby(numbered, key=lambda item: (item[0] // size, item[1][1].shape)):
            batch, pixels = zip(*(item for _, item in group), strict=True)
            for index, output in zip(batch, backbone(pixels), strict=True):
                photo = self[index]
                photo.keep(backbone, output)
                yield index, photo

    def _pixels(self, backbone: Backbone, indices: list[int]) -> Iterator[Tensor]:
        """Photos are decoded while those before them are in the backbone."""
        with ThreadPoolExecutor(max(self.dist.workers, 1)) as pool:
            ready: Iterator[Tensor] = iter([])
            for start in range(0, len(indices), READ_AHEAD):
                some = indices[start : start + READ_AHEAD]
                upcoming = pool.map(lambda index: backbone.resize(self[index].read()), some)
                yield from ready
                ready = upcoming
            yield from ready
