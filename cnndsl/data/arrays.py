"""Arrays as batches with the channels last."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cnndsl import limits
from cnndsl.errors import DataError, LimitError
from cnndsl.files import PathLike

Array = NDArray[Any]
Shape = tuple[int, ...]
MNIST_ROW = 28 * 28
_SAY = "give one sample's shape in an `input` stage or with --input-shape"


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "a single number"


def require_sample_size(shape: Shape, path: PathLike) -> None:
    if min(shape) < 1:
        raise DataError(f"{path} is empty or damaged: its size is {shape_text(shape)}")
    if math.prod(shape) > limits.SAMPLE_VALUES:
        raise LimitError(
            f"{path} is {shape_text(shape)}, more than the limit of "
            f"{limits.SAMPLE_VALUES:,} values in a sample",
            "cut it into parts",
        )


def refuse_nan(sample: Array, path: PathLike) -> None:
    if not (np.isfinite(sample.min()) and np.isfinite(sample.max())):
        raise DataError(f"{path} holds NaN or infinity", "replace them, as `np.nan_to_num` does")


def as_array(values: ArrayLike, source: str) -> Array:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise DataError(f"{source} is not an array: its rows differ in length") from error
    except (TypeError, RuntimeError) as error:  # as for a tensor on a GPU, or with a gradient
        raise DataError(f"{source} is not an array of numbers: {error}") from error


def as_batch(
    values: ArrayLike,
    source: str,
    shape: Shape | None = None,
    *,
    maybe_single: bool = False,
    maybe_empty: bool = False,
) -> Array:
    """View `values` as N samples of `shape`: vectors, signals, images or volumes, channels last.

    A lone channel needs no axis, and samples may be flattened to rows. With `maybe_single`, one
    sample needs no batch axis. Without `shape`, five axes are volumes and fewer are images.
    """
    array = as_array(values, source)
    if array.dtype.kind not in "buif":
        advice = "for files, use `model.predict(paths)`" if array.dtype.kind == "U" else None
        raise DataError(f"{source} holds {array.dtype.name} values, not real numbers", advice)
    if array.size == 0 and not maybe_empty:
        raise DataError(f"{source} is empty")
    shape = tuple(shape or _sample_shape(array.shape, source, maybe_single))
    forms = {shape, (math.prod(shape),), shape[:-1] if shape[-1] == 1 else shape}
    if (array.ndim and array.shape[1:] in forms) or (maybe_single and array.shape in forms):
        return array.reshape(-1, *shape)
    if array.shape in forms:
        advice = "that is one sample; pass `sample[None]`"
    else:
        advice = _transposing(array.shape, shape) or (
            f"arrays and tables are not resized; give samples of {shape_text(shape)}, "
            "or set another shape with --input-shape or `input_shape=`"
        )
    takes = f"(N, {', '.join(map(str, shape))})"
    raise DataError(f"{source} has shape {array.shape}, but the network takes {takes}", advice)


def is_channels_first(sample: Shape, wanted: Shape | None = None) -> bool:
    """Whether a sample is `wanted` in PyTorch's order, or else starts with what must be colours."""
    if wanted and (sample == wanted or len(sample) != len(wanted)):
        return False
    if wanted and sample == (wanted[-1], *wanted[:-1]):
        return True
    return len(sample) in (3, 4) and sample[0] in (1, 3) and min(sample[1:]) > 4


def image_shape_of_row(length: int) -> Shape | None:
    """The square grey or colour image that a row of this many numbers holds, if any."""
    for channels in (1, 3):
        side = math.isqrt(length // channels)
        if side > 1 and side * side * channels == length:
            return side, side, channels
    return None


def _sample_shape(shape: Shape, source: str, maybe_single: bool) -> Shape:
    match shape:
        case (width,) if maybe_single:
            return 1, width, 1
        case (height, width) if maybe_single and width != MNIST_ROW:
            return height, width, 1
        case (_, _, channels) if maybe_single and channels in (1, 3):
            return shape
        case (_, length):
            return image_shape_of_row(length) or (1, 1, length)
        case (count, height, width):
            if not (maybe_single and count == 3 and is_channels_first(shape)):
                return height, width, 1
        case (_, _, _, _) | (_, _, _, _, _):
            if not is_channels_first(shape[1:]):
                return shape[1:]
        case _:
            raise DataError(f"{source} is {shape_text(shape)}, which is no array of samples", _SAY)
    channels, *size = shape if len(shape) == 3 else shape[1:]
    raise DataError(
        f"{source} has shape {shape}, which may have its channels first or last",
        f"{_transposing(shape, (*size, channels))}. If it is not, {_SAY}",
    )


def _transposing(given: Shape, wanted: Shape) -> str | None:
    """How to put the channels last, for a batch or one sample that has them first."""
    if is_channels_first(given[1:], wanted):
        return f"it is channels-first; pass `batch.transpose{(0, *range(2, len(given)), 1)}`"
    if is_channels_first(given, wanted):
        return f"it is channels-first; pass `sample.transpose{(*range(1, len(given)), 0)}`"
    return None
