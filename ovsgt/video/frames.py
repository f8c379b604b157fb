"""A video's frames, upright and with their times, one at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
from PIL import Image
from scenedetect import ContentDetector, FrameTimecode

from ovsgt.core.errors import InputError

GLANCE = 160, 90  # The size at which frames are compared, to find cuts.
SLACK = 1  # Seconds by which a whole video may fall short of its stated length.
# FFmpeg tells a format by its content, and a playlist would make it open other files and addresses.
CONTAINERS = "mov,matroska,avi,flv,mpeg,mpegts,ogg,asf"


class DamagedError(InputError):
    """Only a part of a video could be read."""


@dataclass(frozen=True)
class Frame:
    decoded: av.VideoFrame
    size: tuple[int, int]  # Upright, in square pixels.
    time: float  # Seconds since the first frame.
    is_sample: bool
    is_cut: bool  # Whether it starts a scene. Such a frame is always a sample.

    def image(self, size: tuple[int, int] | None = None) -> Image.Image:
        turn = self.decoded.rotation
        width, height = (size or self.size)[:: -1 if turn % 180 else 1]
        return self.decoded.to_image(width=width, height=height).rotate(turn, expand=True)


def read_frames(path: Path, fps: float) -> Iterator[Frame]:
    """Every frame. The first one of each 1 / `fps` seconds is a sample.

    Damage is raised only after all that can be read.
    """
    cuts, due, start, last = ContentDetector(min_scene_len=0), 0, None, -math.inf
    for number, (decoded, clock, aspect) in enumerate(_decoded(path)):
        start = clock if start is None else start
        if (time := round(clock - start, 3)) <= last:
            continue
        glance = decoded.to_ndarray(width=GLANCE[0], height=GLANCE[1], format="bgr24")
        is_cut = bool(cuts.process_frame(FrameTimecode(number, 30.0), glance)) or not number
        slot, last = math.floor((time + 1e-3) * fps), time
        width, height = round(decoded.width * aspect), decoded.height
        size = (height, width) if decoded.rotation % 180 else (width, height)
        yield Frame(decoded, size, time, is_cut or slot >= due, is_cut)
        due = slot + 1


def _decoded(path: Path) -> Iterator[tuple[av.VideoFrame, float, float]]:
    """Each frame that can be decoded, its time, and the width of its pixels over their height."""
    count, end, damage = 0, 0.0, None
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", options={"format_whitelist": CONTAINERS}) as video,
        ):
            stream = video.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise InputError(f"{path}: holds no pictures; name a video")
            start = float((stream.start_time or 0) * (stream.time_base or 0))
            for packet in video.demux():  # The sound may go on for longer.
                if packet.pts is not None and packet.time_base:
                    ticks = packet.pts + (packet.duration or 0)
                    end = max(end, float(ticks * packet.time_base) - start)
                try:
                    frames = stream.decode(packet) if packet.stream is stream else []
                except av.FFmpegError:
                    frames, damage = [], damage or f"damaged at {end:.1f} s"
                for frame in frames:
                    if frame.time is None:
                        continue
                    count += 1
                    if frame.is_corrupt:
                        damage = damage or f"damaged at {frame.time - start:.1f} s"
                    yield frame, frame.time, float(stream.sample_aspect_ratio or 1)
            if end + start < (stated := (video.duration or 0) / av.time_base) - SLACK:
                damage = f"cut short at {end:.1f} of {stated:.1f} s"
    except FileNotFoundError:
        raise InputError(f"{path}: no such video; check the path") from None
    except av.FFmpegError, OSError:
        damage = f"damaged at {end:.1f} s"
    if not count:
        raise InputError(f"{path}: not a readable video; replace it")
    if damage:
        raise DamagedError(f"{path}: {damage}; all that could be read is kept")
