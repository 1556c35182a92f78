"""The two loops of augmentation that NumPy runs too slowly to keep up with training."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from cnndsl.data.arrays import Array

_FILL, _EDGE, _REFLECT = range(3)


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
    shape = (count, *[1] * (3 - axes), *maps.shape[1 : 1 + axes], -1)
    volumes = np.ascontiguousarray(maps, np.float32).reshape(shape)
    mode, fill = (
        ({"edge": _EDGE, "reflect": _REFLECT}[gap], 0) if isinstance(gap, str) else (_FILL, gap)
    )
    moved = np.empty_like(volumes)
    _resample(volumes, np.linalg.inv(forward), mode, float(fill), maps.dtype.kind != "f", moved)
    return moved.reshape(maps.shape).astype(maps.dtype, copy=False)


@_compiled
def _taps(at: float, length: int, mode: int, nearest: bool) -> tuple[Any, Any, Any]:
    """The pixels on either side of a position along one axis, and the weight of the second."""
    if mode == _REFLECT and not 0 <= at <= length:
        at = length - abs(length - at + 2 * length * np.floor(at / (2 * length)))
    at = min(max(at if nearest else at - 0.5, 0.0), length - 1.0)
    first = int(at)
    # Numba would test a signed index for counting from the end.
    return (
        np.uint64(first),
        np.uint64(min(first + 1, length - 1)),
        np.float32(0 if nearest else at - first),
    )


@_compiled
def _resample(maps: Array, back: Array, mode: int, fill: float, nearest: bool, out: Array) -> None:
    """`back` takes a pixel of the result to where it comes from."""
    count, depth, height, width, channels = maps.shape
    for n, k, i in np.ndindex(count, depth, height):
        to, row = back[n], out[n, k, i]
        x_step, y_step, z_step = to[0, 0], to[1, 0], to[2, 0]
        x_start = x_step / 2 + to[0, 1] * (i + 0.5) + to[0, 2] * (k + 0.5) + to[0, 3]
        y_start = y_step / 2 + to[1, 1] * (i + 0.5) + to[1, 2] * (k + 0.5) + to[1, 3]
        z_start = z_step / 2 + to[2, 1] * (i + 0.5) + to[2, 2] * (k + 0.5) + to[2, 3]
        for j in range(width):
            x, y, z = x_start + x_step * j, y_start + y_step * j, z_start + z_step * j
            if mode == _FILL and not (0 <= x < width and 0 <= y < height and 0 <= z < depth):
                for c in range(channels):
                    row[j, c] = fill
                continue
            left, right, across = _taps(x, width, mode, nearest)
            top, bottom, down = _taps(y, height, mode, nearest)
            front, rear, deep = _taps(z, depth, mode, nearest)
            for c in range(channels):
                near = _bilinear(maps, n, front, top, bottom, left, right, c, down, across)
                if deep:
                    far = _bilinear(maps, n, rear, top, bottom, left, right, c, down, across)
                    near += deep * (far - near)
                row[j, c] = near


@_compiled
def _bilinear(
    maps: Array, n: int, k: int, i0: int, i1: int, j0: int, j1: int, c: int, di: float, dj: float
) -> Any:
    upper = maps[n, k, i0, j0, c] + dj * (maps[n, k, i0, j1, c] - maps[n, k, i0, j0, c])
    lower = maps[n, k, i1, j0, c] + dj * (maps[n, k, i1, j1, c] - maps[n, k, i1, j0, c])
    return upper + di * (lower - upper)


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
