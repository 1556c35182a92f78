"""Winograd's transforms: matrix · patch · matrixᵀ, unrolled from each scheme's matrices."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from cnndsl.ops import Array, Pair
from cnndsl_plugins.numba_backend.arguments.images import FilterTransform, Patch
from cnndsl_plugins.numba_backend.kernels.activations import activate
from cnndsl_plugins.numba_backend.kernels.tracing import (
    Variable,
    Vector,
    choose,
    kernel,
    loop,
    traced,
    when,
)
from cnndsl_plugins.numba_backend.kernels.vector import (
    Pointer,
    blank,
    caller,
    ceil_divide,
    clip,
    entry,
    first_equal,
    load,
    maximum,
    multiply_add,
    prefetch,
    share,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES, LINE
from cnndsl_plugins.numba_backend.toom_cook import SCHEMES, UNTRANSFORMED

Matrices = tuple[Array, Array]  # for a patch's height, and for its width

new_patch = blank(Patch)
transform_patch = caller(Patch)


def dot(coefficients: Array, values: list[Vector]) -> Vector:
    """Skips zeros, and starts from a term with coefficient 1 so that the rest are fused."""
    terms = sorted(
        ((float(c), value) for c, value in zip(coefficients, values, strict=True) if abs(c) > 1e-9),
        key=lambda term: term[0] != 1,
    )
    return reduce(
        lambda total, term: total + term[1] * term[0], terms[1:], terms[0][1] * terms[0][0]
    )


def _mirrored(matrix: Array) -> list[int]:
    """The rows that, with the next, belong to points p and -p: they differ only in some signs."""
    sizes = np.abs(matrix)
    return [
        i
        for i in range(1, len(matrix) - 1, 2)
        if np.allclose(sizes[i], sizes[i + 1]) and not np.allclose(matrix[i], matrix[i + 1])
    ]


def times(matrix: Array, values: list[Vector]) -> list[Vector]:
    """matrix @ values. Mirrored points share their even and odd terms, which halves the work."""
    if matrix.shape[0] >= matrix.shape[1]:  # a row per point
        results = [dot(row, values) for row in matrix]
        for i in _mirrored(matrix):
            even, odd = (matrix[i] + matrix[i + 1]) / 2, (matrix[i] - matrix[i + 1]) / 2
            scale = float(odd[np.abs(odd) > 1e-9][-1])
            evens, odds = dot(even, values), dot(odd / scale, values)
            results[i : i + 2] = multiply_add(odds, scale, evens), multiply_add(odds, -scale, evens)
        return results
    paired, values = matrix.copy(), list(values)
    for i in _mirrored(matrix.T):
        values[i], values[i + 1] = values[i] + values[i + 1], values[i] - values[i + 1]
        paired[:, i : i + 2] = matrix[:, i : i + 2] @ np.array([[0.5, 0.5], [0.5, -0.5]])
    return [dot(row, values) for row in paired]


def _both_ways(matrices: Matrices, patch: list[list[Vector]]) -> Iterator[tuple[Pair, Vector]]:
    """Each place and value of down @ patch @ across.T. The patch is given by columns."""
    down, across = matrices
    columns = [times(down, column) for column in patch]
    for i in range(len(down)):
        for j, value in enumerate(times(across, [column[i] for column in columns])):
            yield (i, j), value


def _pixels(patch: Patch, image: Any, stride: Any, size: Pair) -> dict[Pair, Any]:
    rows = [entry(patch.rows + i) * stride for i in range(size[0])]
    columns = [entry(patch.columns + j) * stride for j in range(size[1])]
    return {
        (i, j): Pointer(
            choose((rows[i] | columns[j]) < 0, patch.spare, image + rows[i] + columns[j])
        )
        for i, j in np.ndindex(size)
    }


def _fetch_ahead(patch: Patch, image: Any, stride: Any, size: Pair) -> None:
    """Start fetching the pixels of the next tile along, if they are not expected in the cache."""
    with when(patch.ahead != 0):
        pixels = _pixels(patch, image + patch.ahead * stride, stride, size)
        for line in loop(ceil_divide(patch.vectors * LANES, LINE)):
            for pixel in pixels.values():
                prefetch(pixel + line * LINE, level=2)


def _to_points(matrices: Matrices) -> Callable[[Patch], None]:
    (_, height), (side, width) = (each.shape for each in matrices)

    def transform(patch: Patch) -> None:
        _fetch_ahead(patch, patch.image, patch.stride, (height, width))
        pixels = _pixels(patch, patch.image, patch.stride, (height, width))
        points, step, vector_step = Pointer(patch.points), patch.point_step, patch.vector_step
        for vector in loop(patch.vectors):
            square = [
                [load(pixels[i, j] + vector * LANES) for i in range(height)] for j in range(width)
            ]
            for (i, j), value in _both_ways(matrices, square):
                store(points + vector * vector_step + (i * side + j) * step, value)

    return transform


def _to_pixels(matrices: Matrices, finishes: bool) -> Callable[[Patch], None]:
    """By the transposes of `matrices`."""
    (height, width), size = zip(*(each.shape for each in matrices), strict=True)
    matrices = matrices[0].T, matrices[1].T

    def transform(patch: Patch) -> None:
        points, step = Pointer(patch.points), patch.point_step
        with when(patch.pool == 0):
            _fetch_ahead(patch, patch.image, patch.stride, size)
        with when(patch.addend != 0):
            _fetch_ahead(patch, patch.addend, patch.addend_stride, size)
        for vector in loop(patch.vectors):
            channel = vector * LANES
            square = [
                [load(points + channel + (i * width + j) * step) for i in range(height)]
                for j in range(width)
            ]
            results = {place: Variable(value) for place, value in _both_ways(matrices, square)}
            if finishes:
                _epilogue(patch, results, size, channel)
            else:
                for place, pixel in _pixels(patch, patch.image, patch.stride, size).items():
                    store(pixel + channel, results[place].value)

    return transform


def _epilogue(
    patch: Patch, results: dict[tuple[int, int], Variable], size: Pair, channel: Any
) -> None:
    bias = load(patch.bias + channel)
    for result in results.values():
        result.value += bias
    activate(patch, results.values())
    with when(patch.addend != 0):
        for place, pixel in _pixels(patch, patch.addend, patch.addend_stride, size).items():
            results[place].value += load(pixel + channel)
    low, high, pool = patch.low, patch.high, patch.pool
    with when(pool == 0):
        for place, pixel in _pixels(patch, patch.image, patch.stride, size).items():
            store(pixel + channel, clip(results[place].value, low, high))
    for height, width in [(2, 2)] if size[0] > 1 else [(1, 2), (1, 4)]:
        if size[1] % width == 0:
            with when(pool == height * width):
                _pool(
                    patch, results, (height, width), (size[0] // height, size[1] // width), channel
                )


def _pool(
    patch: Patch, results: dict[Pair, Variable], window: Pair, pools: Pair, channel: Any
) -> None:
    low, high = patch.low, patch.high
    corners = {
        (i, j): [results[window[0] * i + y, window[1] * j + x].value for y, x in np.ndindex(window)]
        for i, j in np.ndindex(pools)
    }
    largest = {place: reduce(maximum, values) for place, values in corners.items()}
    for place, pixel in _pixels(patch, patch.image, patch.stride, pools).items():
        store(pixel + channel, clip(largest[place], low, high))
    with when(patch.argmax != 0):
        for place, pixel in _pixels(patch, patch.argmax, patch.stride, pools).items():
            store(pixel + channel, first_equal(corners[place], largest[place]))


def _define(name: str, transform: Callable[[Patch], None]) -> None:
    traced(transform)

    def routine(patch: Patch, _task: int, _tasks: int, _images: int, _scratch: int) -> None:
        transform(patch)

    kernel(routine, name)


for _scheme in SCHEMES:
    _down = _scheme if _scheme.axes == 2 else UNTRANSFORMED
    _inputs, _filters, _outputs = zip(_down.matrices(), _scheme.matrices(), strict=True)
    _define(_scheme.routine("input"), _to_points(_inputs))
    _define(_scheme.routine("filter"), _to_points(_filters))
    _define(_scheme.routine("output"), _to_pixels(_outputs, finishes=True))
    _define(_scheme.routine("output_gradient"), _to_points(_outputs))
    _define(_scheme.routine("filter_gradient"), _to_pixels(_filters, finishes=False))


@kernel
def transform_filters(
    p: FilterTransform, task: int, tasks: int, _images: int, _scratch: int
) -> None:
    patch = new_patch()
    patch.stride = p.stride
    patch.rows = p.rows
    patch.columns = p.columns
    patch.point_step = p.point_step
    patch.vectors = p.vectors
    patch.vector_step = LANES
    for panel in range(share(p.panels, task, tasks), share(p.panels, task + 1, tasks)):
        patch.image = p.image + panel * p.image_step
        patch.points = p.points + panel * p.points_step
        transform_patch(p.transform, patch)
