"""The two loops of augmentation that NumPy runs too slowly to keep up with training."""

from collections.abc import Callable
from contextlib import suppress
from math import prod
from typing import Any

import numba
import numpy as np

from cnndsl.data.arrays import Array, Shape

_FILL, _EDGE, _REFLECT = range(3)
_MODES = {"edge": _EDGE, "reflect": _REFLECT}
_index = np.uint64


def _compiled(function: Callable[..., Any]) -> Any:
    loop = numba.njit(nogil=True, error_model="numpy", fastmath={"contract"})(function)
    with suppress(RuntimeError):  # There is no folder to write to.
        loop.enable_caching()
    return loop


def resampled(maps: Array, matrices: Array, gap: float | str) -> Array:
    """As `Move.apply`. Signals and images are volumes with axes of length 1."""
    count, axes = matrices.shape[:2]
    forward = np.tile(np.eye(4), (count, 1, 1))
    forward[:, :axes, [*range(axes), 3]] = matrices
    size = (1, 1, *maps.shape[1 : 1 + axes])[-3:]
    rows = np.ascontiguousarray(maps, np.float32).reshape(count, -1)
    mode, fill = (_MODES[gap], 0) if isinstance(gap, str) else (_FILL, gap)
    channels = rows.shape[1] // prod(size)
    # A tuple's length is known to the compiler, which then unrolls the loop over a few channels.
    few = (0,) * channels if channels <= 4 else ()
    moved, how = np.empty_like(rows), (mode, np.float32(fill), maps.dtype.kind != "f")
    _resample(rows, (*size, channels), few, np.linalg.inv(forward), *how, moved)
    return moved.reshape(maps.shape).astype(maps.dtype, copy=False)


@_compiled
def _taps(at: float, length: int, mode: int, nearest: bool) -> tuple[Any, Any]:
    """The first of the two pixels around a position on one axis, and the second's weight."""
    if mode == _REFLECT:
        at = length - abs(length - at + 2 * length * np.floor(at * (0.5 / length)))
    at = min(max(np.floor(at) if nearest else at - 0.5, 0.0), length - 1.0)
    first = min(np.floor(at), max(length - 2.0, 0.0))
    return first, at - first


@_compiled
def _resample(
    rows: Array,
    shape: Shape,
    few: Shape,
    back: Array,
    mode: int,
    fill: float,
    nearest: bool,
    out: Array,
) -> None:
    """`back` takes a pixel to where it comes from. The arithmetic has its own, vectorised loop."""
    (depth, height, width), channels = shape[:3], len(few) or shape[3]
    # These are unsigned, or Numba would test each index for counting from the end.
    right, below = _index(channels * (width > 1)), _index(channels * width * (height > 1))
    behind = channels * width * height
    starts, weights = np.empty(width, np.int32), np.empty((3, width), np.float32)
    for n, k, i in np.ndindex(len(rows), depth, height):
        to, source, result = back[n], rows[n], out[n]
        x_step, y_step, z_step = to[0, 0], to[1, 0], to[2, 0]
        x_start = x_step / 2 + to[0, 1] * (i + 0.5) + to[0, 2] * (k + 0.5) + to[0, 3]
        y_start = y_step / 2 + to[1, 1] * (i + 0.5) + to[1, 2] * (k + 0.5) + to[1, 3]
        z_start = z_step / 2 + to[2, 1] * (i + 0.5) + to[2, 2] * (k + 0.5) + to[2, 3]
        for j in range(width):
            x, y, z = x_start + x_step * j, y_start + y_step * j, z_start + z_step * j
            left, weights[0, j] = _taps(x, width, mode, nearest)
            top, weights[1, j] = _taps(y, height, mode, nearest)
            front, weights[2, j] = _taps(z, depth, mode, nearest)
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height) & (z >= 0) & (z < depth)
            start = ((front * height + top) * width + left) * channels
            starts[j] = start if inside | (mode != _FILL) else -1.0
        place = _index((k * height + i) * width * channels)
        for layer in range(min(depth, 2)):  # A volume blends the slices on either side.
            for j in range(width):
                at, to_at = _index(starts[j] + layer * behind), place + _index(j * channels)
                across, down, deep = weights[0, j], weights[1, j], weights[2, j]
                is_gap = starts[j] < 0
                for c in range(channels):
                    value, here, there = fill, at + _index(c), to_at + _index(c)
                    if not is_gap:
                        upper = _blend(source[here], source[here + right], across)
                        lower = _blend(source[here + below], source[here + below + right], across)
                        value = _blend(upper, lower, down)
                    result[there] = _blend(result[there], value, deep) if layer else value


@_compiled
def _blend(first: float, second: float, weight: float) -> Any:
    """Exact at both ends, so that flips and shifts only copy."""
    return (np.float32(1) - weight) * first + weight * second


@_compiled
def recolour(values: Array, gains: Array, low: float, high: float) -> None:
    """In place, on a row of interleaved channels for each sample.

    A sample's three `gains` multiply each value, the mean of its RGB pixel, and 1.
    """
    for n in range(len(values)):
        row, own, grey, offset = values[n], gains[n, 0], gains[n, 1] / np.float32(3), gains[n, 2]
        if grey:
            for pixel in range(len(row) // 3):
                at = 3 * pixel
                base = grey * (row[at] + row[at + 1] + row[at + 2]) + offset
                for c in range(3):
                    row[at + c] = min(max(own * row[at + c] + base, low), high)
        else:
            for at in range(len(row)):
                row[at] = min(max(own * row[at] + offset, low), high)
