"""Image files as arrays of values from 0 to 255, upright and fitted to an input size."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from cnndsl import limits
from cnndsl.data.arrays import Array, Shape, shape_text
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import Header, Note
from cnndsl.data.unpacking import damaged
from cnndsl.errors import DataError, Error, LimitError
from cnndsl.files import PathLike

# Pillow knows more, but some of those start other programs. The common ones load fastest.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_MODE_FOR_CHANNELS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_ORIENTATION = 0x0112
_BITS_PER_SAMPLE = 0x0102
_SMALL_FILE_BYTES = 1 << 20


def read(path: PathLike, shape: Shape, fitting: Fitting, note: Note) -> Array:
    """Read one image as height x width x channels, at `shape`.

    The result is uint8, or float32 for 16-bit grey, whose finer steps are kept. Two or four
    channels keep the alpha channel; otherwise it is composited on the fitting's background.
    """
    if len(shape) != 3:
        raise DataError(f"{path} is an image, but the network takes {shape_text(shape)}")
    if shape[2] not in _MODE_FOR_CHANNELS:
        raise DataError(
            f"{path} is an image, but the network takes {shape_text(shape)}: {shape[2]} channels",
            "shapes are height x width x channels; give other data as a .npy file",
        )
    with _opened(path) as image:
        height, width, channels = shape
        _turn_upright(image)
        if image.mode.startswith(("I", "F")):
            return _deep_grey(image, (height, width, channels), fitting, path)
        mode = _MODE_FOR_CHANNELS[channels]
        if image.has_transparency_data and channels in (1, 3):
            backdrop = Image.new("RGBA", image.size, (*[fitting.background] * 3, 255))
            image = Image.alpha_composite(backdrop, image.convert("RGBA"))
        if image.mode != mode:  # Pillow converts LAB to nothing but RGB.
            image = (image.convert("RGB") if image.mode == "LAB" else image).convert(mode)
        return np.asarray(fitting.apply(image, (height, width))).reshape(height, width, channels)


def read_mask(path: PathLike, size: Shape, fitting: Fitting) -> Array:
    """Read a label per pixel: its palette index or grey level, or its colour."""
    if len(size) != 2:
        raise DataError(f"{path} is an image, so it is no mask for {shape_text(size)}")
    with _opened(path) as image:
        _turn_upright(image)
        if image.format == "JPEG":
            image = _black_and_white(image, path)
        image = replace(fitting, interpolation="nearest").apply(image, size)
        if image.mode in ("1", "L", "P") or image.mode.startswith("I"):
            return np.asarray(image.convert("L") if image.mode == "1" else image).astype(np.int32)
        return colour_labels(*np.asarray(image.convert("RGB")).astype(np.int32).transpose(2, 0, 1))


def colour_labels(red: Array, green: Array, blue: Array) -> Array:
    """A grey is its level, and any other colour is -1 - 0xRRGGBB."""
    return np.where((red == green) & (red == blue), red, ~(red << 16 | green << 8 | blue))


def _black_and_white(mask: Image.Image, path: PathLike) -> Image.Image:
    """JPEG smears every edge over many levels, so only two classes far apart survive it."""
    levels = np.asarray(mask.convert("L"))
    if ((levels > 32) & (levels < 224)).mean() > 0.05 or 4 < levels.max() < 128:
        raise DataError(
            f"{path} is a JPEG mask that is not black and white, and JPEG blurs its classes",
            "save the masks as PNG, with one level or colour for each class",
        )
    return Image.fromarray((levels > 127) * np.uint8(255))


def read_header(path: PathLike) -> Header:
    """The upright height and width, and 1 channel for a grey file or 3 for any other."""
    with _opened(path) as image:
        return Header(_shape(image))


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    """Thumbnails take 100 microseconds each, so this makes few calls, above all to the system."""
    try:
        with io.FileIO(path) as file:
            size = os.fstat(file.fileno()).st_size
            is_small = 0 < size < _SMALL_FILE_BYTES
            stream = io.BytesIO(file.read(size)) if is_small else io.BufferedReader(file)
            image = Image.open(stream, formats=_FORMATS)
            if image.height * image.width > limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Error:
        raise
    except Image.DecompressionBombError as error:
        limit = limits.IMAGE_PIXELS
        raise LimitError(f"{path} has more than the limit of {limit:,} pixels") from error
    except UnidentifiedImageError as error:
        raise DataError(f"{path} is damaged or not an image ({', '.join(_FORMATS)})") from error
    except Exception as error:  # Pillow's decoders raise many kinds on damaged bytes.
        raise damaged(path, error) from error


def no_fixed_range(path: PathLike) -> DataError:
    return DataError(
        f"{path} holds floating-point, signed or 32-bit pixels, which have no fixed range",
        "save it with 8 or 16 bits, or as a .npy file, whose numbers are used as they are",
    )


def _shape(image: Image.Image) -> Shape:
    channels = 1 if image.mode != "P" and Image.getmodebase(image.mode) == "L" else 3
    # Pillow turns a TIFF by itself, and already reports its upright size.
    if image.format != "TIFF" and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8):
        return image.width, image.height, channels
    return image.height, image.width, channels


def _turn_upright(image: Image.Image) -> None:
    if image.format == "JPEG" and "exif" not in image.info and "xmp" not in image.info:
        return  # Looking for an orientation is a measurable part of reading a small image.
    image.load()
    if image.getexif().get(_ORIENTATION, 1) != 1:
        ImageOps.exif_transpose(image, in_place=True)


def _deep_grey(image: Image.Image, shape: Shape, fitting: Fitting, path: PathLike) -> Array:
    """Scale deep grey down to 255, where Pillow's `convert` would clip it."""
    levels = np.asarray(image)
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise no_fixed_range(path)
    (bits,) = getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, (16,))  # A TIFF may have 12.

    def fitted(plane: Array) -> Array:
        resized = fitting.apply(Image.fromarray(plane), (shape[0], shape[1]))
        return np.asarray(resized).clip(0, 255)

    grey = levels.astype(np.float32) / ((2**bits - 1) / 255)
    clear = levels == image.info.get("transparency", -1)
    if shape[2] in (1, 3):
        grey[clear] = fitting.background
        return np.dstack([fitted(grey)] * shape[2])
    return np.dstack([fitted(grey)] * (shape[2] - 1) + [fitted(~clear * np.float32(255))])
