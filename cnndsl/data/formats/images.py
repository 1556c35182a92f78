"""Image files as arrays of values from 0 to 255, upright and fitted to an input size."""

import io
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from PIL import Image, UnidentifiedImageError

from cnndsl import limits
from cnndsl.data.arrays import Array, Shape, shape_text
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import Header, Note
from cnndsl.data.formats.deep_images import (
    as_channels,
    deep_colour,
    is_cut_to_8_bits,
    is_deep_colour,
)
from cnndsl.data.formats.image_masks import labels_of, least_alpha, palette_labels
from cnndsl.data.signatures import refuse_unread_format
from cnndsl.data.unpacking import InMemory, decoding, raw_file
from cnndsl.errors import DataError, LimitError
from cnndsl.files import PathLike

# Pillow knows more, but some of those start other programs. The common ones load fastest.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
_MODE_FOR_CHANNELS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_ORIENTATION = 0x0112
_TURNS = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
_TURNS |= {6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90"}
_BITS_PER_SAMPLE = 0x0102
_SMALL_FILE_BYTES = 1 << 20
AS_TRAINED = (
    "read with levels, bands or pages lost or changed, as when these weights were trained; "
    "train them again to have it read in full"
)


def read(path: PathLike, shape: Shape, fitting: Fitting, note: Note) -> Array:
    """Read one image as height x width x channels, at `shape`.

    The result is uint8, or float32 for 16 bits, whose finer steps are kept. Two or four channels
    keep the alpha channel; otherwise it is composited on the fitting's background.
    """
    if len(shape) != 3:
        raise DataError(f"{path} is an image, but the network takes {shape_text(shape)}")
    if shape[2] not in _MODE_FOR_CHANNELS:
        raise DataError(
            f"{path} is an image, but the network takes {shape_text(shape)}: {shape[2]} channels",
            "shapes are height x width x channels; give other data as a .npy file",
        )
    size, channels = shape[:2], shape[2]
    with _opened(path) as image:
        if image.format not in ("JPEG", "MPO") and getattr(image, "is_animated", False):
            note(logging.WARNING, "read only as far as the first of several frames")
        if is_cut_to_8_bits(image):
            note(logging.WARNING, "cut to 8 bits a colour; a 16-bit PNG or TIFF keeps them all")
        if is_deep_colour(image) and fitting.lossy_images:
            note(logging.WARNING, AS_TRAINED)
        elif is_deep_colour(image) or image.mode.startswith(("I", "F")):
            return _fitted_planes(_deep(image, channels, fitting, path), size, fitting).clip(0, 255)
        image, mode = _turned(image, _orientation(image)), _MODE_FOR_CHANNELS[channels]
        if image.has_transparency_data and channels in (1, 3):
            backdrop = Image.new("RGBA", image.size, (*[fitting.background] * 3, 255))
            image = Image.alpha_composite(backdrop, image.convert("RGBA"))
        if image.mode != mode:  # Pillow converts LAB to nothing but RGB.
            image = (image.convert("RGB") if image.mode == "LAB" else image).convert(mode)
        if channels in (2, 4) and not fitting.lossy_images:  # Pillow weights colours by alpha.
            return _fitted_planes(image.split(), size, fitting)
        return np.asarray(fitting.apply(image, size)).reshape(shape)


def read_mask(path: PathLike, size: Shape, fitting: Fitting) -> Array:
    if len(size) != 2:
        raise DataError(f"{path} is an image, so it is no mask for {shape_text(size)}")
    with _opened(path) as image:
        labels = _turned(Image.fromarray(labels_of(image, path)), _orientation(image))
        return np.asarray(replace(fitting, interpolation="nearest").apply(labels, size))


def read_header(path: PathLike) -> Header:
    """The upright height and width, and 1 channel for a grey file or 3 for any other."""
    with _opened(path) as image:
        channels = 1 if image.mode != "P" and Image.getmodebase(image.mode) == "L" else 3
        turn = _orientation(image)
        size = image.size if turn > 4 else image.size[::-1]
        palette, alpha = palette_labels(image), least_alpha(image)
        return Header((*size, channels), orientation=turn, palette=palette, least_alpha=alpha)


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    """Thumbnails take 100 microseconds each, so this makes few calls, above all to the system."""
    with decoding(path), raw_file(path) as file:
        try:
            image = _image_in(file, path)
            if image.height * image.width > limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            yield image
        except Image.DecompressionBombError as error:
            limit = limits.IMAGE_PIXELS
            raise LimitError(f"{path} has more than the limit of {limit:,} pixels") from error
        except UnidentifiedImageError as error:
            refuse_unread_format(path)
            raise DataError(f"{path} is damaged or not an image ({', '.join(_FORMATS)})") from error


def _image_in(file: io.BytesIO | io.FileIO, path: PathLike) -> Image.Image:
    if isinstance(path, InMemory) and path.image is not None:
        return path.image.copy()  # which keeps its EXIF, and has no file to be read again
    if isinstance(file, io.BytesIO):
        return Image.open(file, formats=_FORMATS)
    size = os.fstat(file.fileno()).st_size
    is_small = 0 < size < _SMALL_FILE_BYTES
    stream = io.BytesIO(file.read(size)) if is_small else io.BufferedReader(file)
    return Image.open(stream, formats=_FORMATS)


def no_fixed_range(path: PathLike) -> DataError:
    return DataError(
        f"{path} holds floating-point, signed or 32-bit pixels, which have no fixed range",
        "save it with 8 or 16 bits, or as a .npy file, whose numbers are used as they are",
    )


def _orientation(image: Image.Image) -> int:
    """Pillow turns a TIFF by itself, and already reports its upright size."""
    # Looking for an orientation is a measurable part of reading a small image.
    is_plain = image.format == "JPEG" and "exif" not in image.info and "xmp" not in image.info
    found = 1 if is_plain or image.format == "TIFF" else image.getexif().get(_ORIENTATION)
    return int(found) if found in _TURNS else 1


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    """Pillow's `exif_transpose` also writes the tags back, and fails on any that is malformed."""
    return image.transpose(Image.Transpose[_TURNS[orientation]]) if orientation > 1 else image


def _deep(image: Image.Image, channels: int, fitting: Fitting, path: PathLike) -> list[Image.Image]:
    """Each channel scaled down to 255, where Pillow's `convert` would clip it."""
    if image.mode == "F" or (image.mode == "I" and image.format in ("TIFF", None)):
        raise no_fixed_range(path)
    if is_deep_colour(image):
        levels, white = deep_colour(image)
    else:
        (bits,) = getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, (16,))  # A TIFF may have 12.
        levels, white = np.asarray(image)[..., None], 65535 if fitting.lossy_images else 2**bits - 1
    values = as_channels(levels, white, image.info.get("transparency"), channels, fitting)
    turn = _orientation(image)
    return [_turned(Image.fromarray(plane), turn) for plane in np.moveaxis(values, -1, 0)]


def _fitted_planes(planes: Sequence[Image.Image], size: Shape, fitting: Fitting) -> Array:
    return np.dstack([np.asarray(fitting.apply(plane, size)) for plane in planes])
