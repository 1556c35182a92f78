"""Images of more than 8 bits, with every level kept. Pillow alone keeps 8 bits of a colour."""

from typing import Any

import numpy as np
from PIL import Image

from cnndsl.data.arrays import Array
from cnndsl.data.fitting import Fitting

LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
_DEEP_PNG = ("RGB;16B", "RGBA;16B", "LA;16B")


def is_deep_colour(image: Any) -> bool:
    """Only an image that is not yet loaded can tell."""
    if image.format == "PPM" and image.mode == "RGB":
        return image.tile[0].codec_name == "ppm" and image.tile[0].args[-1] > 255
    return image.format == "PNG" and bool(image.tile) and _arguments(image)[0] in _DEEP_PNG


def _arguments(image: Any) -> tuple[Any, ...]:
    """Those of its decoder. The first is the layout of a pixel's bytes."""
    given = image.tile[0].args
    return given if isinstance(given, tuple) else (given,)


def deep_colour(image: Any) -> tuple[Array, int]:
    """Its levels as height x width x bands, and the level of white."""
    (tile,), stream = image.tile, image.fp
    if image.format == "PPM":
        stream.seek(tile.offset)
        levels = np.frombuffer(stream.read(6 * image.height * image.width), ">u2")
        return levels.reshape(image.height, image.width, 3), tile.args[-1]

    stored, *others = _arguments(image)

    def decoded(layout: str) -> Array:
        again = Image.open(stream, formats=["PNG"])
        again.tile = [tile._replace(args=(layout, *others))]
        return np.asarray(again)

    if stored == "LA;16B":  # Its four bytes pass as four colours.
        return decoded("RGBA").view(">u2"), 65535
    # Told that the bytes are in the other order, Pillow keeps the low one.
    high, low = decoded(stored), decoded(stored.replace(";16B", ";16L"))
    return high.astype(np.uint16) << 8 | low, 65535


def as_channels(levels: Array, white: int, clear: Any, channels: int, fitting: Fitting) -> Array:
    """From 0 to 255. Two or four bands end in alpha, and `clear` is a transparent colour."""
    values = levels.astype(np.float32) / np.float32(white / 255)
    alpha = np.full_like(values[..., :1], 255)
    if values.shape[-1] in (2, 4):
        values, alpha = values[..., :-1], values[..., -1:]
    elif clear is not None:
        alpha[(levels == clear).all(-1)] = 0
    if channels in (1, 3) and alpha.min() < 255:
        values = values * (alpha / 255) + fitting.background * (1 - alpha / 255)
    if channels < 3:
        values = values @ LUMA if values.shape[-1] == 3 else values
    elif values.shape[-1] == 1:
        values = values.repeat(3, -1)
    return values if channels in (1, 3) else np.concatenate([values, alpha], -1)


def is_cut_to_8_bits(image: Any) -> bool:
    """Pillow does not tell the depth of AVIF or colour JPEG 2000, so their headers are read."""
    if image.format not in ("AVIF", "JPEG2000") or image.mode.startswith("I"):
        return False
    image.fp.seek(0)
    start = image.fp.read(1 << 16)
    if image.format == "AVIF":
        settings = start.partition(b"av1C")[2]
        return len(settings) > 2 and bool(settings[2] & 64)  # `high_bitdepth`
    stream = start.partition(b"\xff\x4f\xff\x51")[2]
    return len(stream) > 38 and stream[38] & 127 >= 8
