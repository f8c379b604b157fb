from fractions import Fraction

import av
from PIL import Image

TICK = Fraction(1, 1000)


def write_clip(path, images, times, rotation=0, **options):
    """Frames at some `times` in seconds. With a `rotation`, they are stored as a phone would."""
    with av.open(str(path), "w", options=options) as container:
        images = [image.rotate(-rotation, expand=True) for image in images]
        width, height = images[0].size
        stream = container.add_stream("libx264", width=width, height=height, time_base=TICK)
        stream.codec_context.options = {"preset": "ultrafast", "g": "5"}
        stream.set_display_rotation(rotation)
        for image, time in zip(images, times, strict=True):
            frame = av.VideoFrame.from_image(image.convert("RGB"))
            frame.pts, frame.time_base = round(time / TICK), TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def pan(photo, frames, step=4):
    """Windows of a photo, each `step` pixels to the right of the one before."""
    width, height = (photo.width - step * frames) // 2 * 2, photo.height // 2 * 2
    return [photo.crop((step * n, 0, step * n + width, height)) for n in range(frames)]


def square(x, ground="navy"):
    image = Image.new("RGB", (160, 96), ground)
    image.paste("white", (x, 10, x + 30, 40))
    return image
