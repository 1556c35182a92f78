"""TIFF images and stacks as values from 0 to 255. Every page and band is used, or none is."""

import logging

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, imwrite

from cnndsl.data.arrays import Array, Shape, shape_text
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import SOFTWARE, Header, Note, images, size_of
from cnndsl.data.formats.deep_images import LUMA
from cnndsl.data.formats.image_masks import colour_labels
from cnndsl.data.formats.tiff_layout import NAME_THE_AXES, Stack, opened
from cnndsl.data.placement import restored
from cnndsl.data.resizing import fitted, fitted_mask
from cnndsl.data.signatures import is_picture
from cnndsl.errors import DataError
from cnndsl.files import PathLike, writing

_MOST_COLOURS = 4


def read_header(path: PathLike) -> Header:
    if is_picture(path):  # A PNG or a JPEG may have been renamed.
        return images.read_header(path)
    with opened(path) as stack:
        if stack.suits_pillow:
            return images.read_header(path)
        depth, height, width, bands = stack.shape
        if stack.has_unnamed_axes and min(depth, width) <= _MOST_COLOURS:
            raise DataError(
                f"{path} is {shape_text(stack.stored_shape)}, and does not say whether that is "
                "an image with channels or a volume",
                f"give the shape in an `input` stage or with --input-shape, or {NAME_THE_AXES}",
            )
        image = (height, width, bands - stack.has_alpha)
        return Header((depth, *image) if depth > 1 else image)


def read(path: PathLike, shape: Shape, fitting: Fitting, note: Note) -> Array:
    if is_picture(path):
        return images.read(path, shape, fitting, note)
    with opened(path) as stack:
        if fitting.lossy_images:
            if not stack.suits_pillow or stack.page.bitspersample == 12:
                note(logging.WARNING, images.AS_TRAINED)
            return images.read(path, shape, fitting, note)
        # Programs mark a fourth band as alpha whatever it holds, and Pillow would divide by it.
        is_weighted = stack.page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,)
        if stack.suits_pillow and not (is_weighted and stack.page.samplesperpixel == shape[-1]):
            return images.read(path, shape, fitting, lambda *_: None)  # Other pages are thumbnails.
        if "Q" in stack.axes and stack.stored_shape == shape:  # an array, saved as it was
            return _scaled(stack.stored(), stack, path)
        values = _scaled(stack.levels(), stack, path)
    depth, height, width, bands = values.shape
    if len(shape) == 3 and stack.has_unnamed_axes and (depth, bands) == (shape[2], 1):
        values = values.transpose(3, 1, 2, 0)
    values = _with_channels(values, shape[-1], stack, fitting)
    values = values[0] if len(values) == 1 and len(shape) == 3 else values
    is_too_thin = len(shape) == 4 and depth == 1 < shape[0]
    if values.ndim != len(shape) or values.shape[-1] != shape[-1] or is_too_thin:
        held = shape_text((depth, height, width, bands)[depth == 1 :])
        raise DataError(
            f"{path} holds {depth:,} {'slices' if depth > 1 else 'slice'} of {bands:,} "
            f"{'bands' if bands > 1 else 'band'}, but the network takes {shape_text(shape)}",
            f"to use them all, write `input {held}`, or another size with those channels",
        )
    return fitted(values, shape[:-1], fitting).clip(0, 255)  # Bicubic overshoots.


def read_mask(path: PathLike, size: Shape, fitting: Fitting) -> Array:
    if is_picture(path):
        return images.read_mask(path, size, fitting)
    with opened(path) as stack:
        if len(size) == 2 and stack.suits_pillow:
            return images.read_mask(path, size, fitting)
        labels = stack.levels()
    labels = labels[0] if len(labels) == 1 and len(size) == 2 else labels
    if not (stack.is_rgb and labels.dtype == np.uint8 and labels.shape[-1] >= 3):
        return fitted_mask(labels, size, fitting, path)
    colours = [fitted_mask(labels[..., [band]], size, fitting, path) for band in range(3)]
    return colour_labels(*colours)


def write(path: PathLike, sample: Array, like: PathLike | None, fitting: Fitting) -> None:
    """As an ImageJ hyperstack, which Fiji and napari open with the right axes."""
    if like and is_picture(like):
        sample = restored(sample, size_of(like), fitting, path)
    elif like:
        with opened(like) as stack:
            # An array that was saved as it is was not resized.
            if "Q" not in stack.axes or stack.stored_shape[:-1] != sample.shape[:-1]:
                sample = restored(sample, stack.shape[4 - sample.ndim : 3], fitting, path)
    metadata = {"axes": "ZCYX"[4 - sample.ndim :]}
    with writing(path) as draft:
        planes, is_imagej = np.moveaxis(sample, -1, -3), sample.dtype != np.uint32
        imwrite(draft, planes, imagej=is_imagej, metadata=metadata, software=SOFTWARE)


def _scaled(levels: Array, stack: Stack, path: PathLike) -> Array:
    """From 0 for black to 255 for white. Eight bits stay bytes, which take less room."""
    page = stack.page
    if levels.dtype.kind not in "bu" or levels.itemsize > 2:
        raise images.no_fixed_range(path)
    # ImageJ's palette is only the way that it shows measured levels.
    is_measured = stack.is_imagej and page.photometric == PHOTOMETRIC.PALETTE
    if not (stack.is_grey or stack.is_rgb or is_measured):
        raise DataError(
            f"{path} is a stack or a deep image whose colours are neither grey nor RGB",
            "save it as one of those",
        )
    white = 2**page.bitspersample - 1
    values = levels if white == 255 else np.divide(levels, white / 255, dtype=np.float32)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        np.subtract(255, values, out=values)  # A large stack has no room for another copy.
    return values


def _with_channels(values: Array, channels: int, stack: Stack, fitting: Fitting) -> Array:
    """Convert between grey and colour, as for any image. Other bands are never mixed."""
    if values.shape[-1] == channels or channels not in (1, 3) or "C" in stack.axes:
        return values
    if stack.has_alpha:
        colours, opacity = values[..., :-1], values[..., -1:] / np.float32(255)
        if stack.page.extrasamples == (EXTRASAMPLE.UNASSALPHA,):
            colours = colours * opacity
        values = colours + fitting.background * (1 - opacity)
    if stack.is_rgb and (values.shape[-1], channels) == (3, 1):
        return values @ LUMA
    return values.repeat(channels, -1) if values.shape[-1] == 1 else values
