"""Fitting arrays of any rank and any number of channels to a size, one axis at a time."""

from dataclasses import replace

import numpy as np

from cnndsl.data.arrays import Array, Shape, shape_text
from cnndsl.data.fitting import BORDER, Fitting
from cnndsl.errors import DataError
from cnndsl.files import PathLike

_VALUES_AT_ONCE = 1 << 18  # so that a large volume is never copied whole


def fitted(values: Array, size: Shape, fitting: Fitting) -> Array:
    """Fit the leading axes to `size`, as `Fitting.apply` does an image. Channels never mix."""
    if fitting.mode == "letterbox":
        inner = fitting.resized(values.shape[: len(size)], size)
        values = fitted(values, inner, Fitting(interpolation=fitting.interpolation))
        margins = [((a - b) // 2, (a - b + 1) // 2) for a, b in zip(size, inner, strict=True)]
        margins += [(0, 0)] * (values.ndim - len(size))
        return np.pad(values, margins, constant_values=BORDER)
    spans = fitting.kept(values.shape[: len(size)], size)
    # Growing last keeps every step smaller than the file or the result.
    for axis in sorted(range(len(size)), key=lambda axis: size[axis] > values.shape[axis]):
        if spans[axis] != (0, size[axis]) or values.shape[axis] != size[axis]:
            values = resized_axis(values, axis, size[axis], spans[axis], fitting)
    return values


def fitted_mask(labels: Array, size: Shape, fitting: Fitting, path: PathLike) -> Array:
    """`labels` has a channel axis, which the result has not."""
    if labels.shape[-1] != 1 or labels.ndim != len(size) + 1:
        raise DataError(
            f"{path} is {shape_text(labels.shape)}, but a mask holds one label for each place of "
            f"the {len(size)}-D input"
        )
    labels = fitted(labels[..., 0], size, replace(fitting, interpolation="nearest"))
    if not (labels.min() >= 0 and labels.max() < 2**31 and (labels == np.rint(labels)).all()):
        raise DataError(
            f"{path} holds fractions or negative numbers, so it is not a mask",
            "save a whole number from 0 up for each class, and resample masks by nearest neighbour",
        )
    return labels.astype(np.int32)


def resized_axis(
    values: Array, axis: int, length: int, span: tuple[float, float], fitting: Fitting
) -> Array:
    start, stop = span
    if fitting.interpolation == "nearest":
        places = start + (np.arange(length) + 0.5) * (stop - start) / length
        return values.take(places.astype(np.intp), axis)
    from PIL import Image

    # Pillow resizes the columns of a picture whose rows are the places along this axis.
    lines = np.moveaxis(values, axis, 0)
    resized = np.empty((length, *lines.shape[1:]), np.float32)
    step = max(1, _VALUES_AT_ONCE // lines[:, 0].size)
    for at in range(0, lines.shape[1], step):
        part = np.ascontiguousarray(lines[:, at : at + step], np.float32)
        picture = Image.fromarray(part.reshape(len(lines), -1))
        box = (0, start, picture.width, stop)
        picture = picture.resize((picture.width, length), fitting.resample, box)
        resized[:, at : at + step] = np.asarray(picture).reshape(length, *part.shape[1:])
    return np.moveaxis(resized, 0, axis)
