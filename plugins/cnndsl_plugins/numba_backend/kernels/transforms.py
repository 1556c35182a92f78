"""Winograd's transforms: matrix · patch · matrixᵀ, unrolled from each scheme's matrices."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from cnndsl.ops import Array, Pair
from cnndsl_plugins.numba_backend.arguments.images import FilterTransform, Patch
from cnndsl_plugins.numba_backend.arguments.precisions import (
    FLOAT32,
    PRECISIONS,
    WIDE,
    Element,
    Precision,
    integer_gains,
)
from cnndsl_plugins.numba_backend.kernels.activations import activate
from cnndsl_plugins.numba_backend.kernels.elements import Format, each_format
from cnndsl_plugins.numba_backend.kernels.interleaving import store_half
from cnndsl_plugins.numba_backend.kernels.tracing import (
    Variable,
    Vector,
    choose,
    inlined,
    kernel,
    loop,
    traced,
    when,
)
from cnndsl_plugins.numba_backend.kernels.vector import (
    FLOATS,
    Pointer,
    blank,
    caller,
    ceil_divide,
    clip,
    entry,
    first_equal,
    largest_of,
    load,
    multiply_add,
    prefetch,
    share,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES, LINE
from cnndsl_plugins.numba_backend.toom_cook import SCHEMES, UNTRANSFORMED, Scheme

Matrices = tuple[Array, Array]  # for a patch's height, and for its width

new_patch = blank(Patch)
transform_patch = caller(Patch)


def weighted_sum(coefficients: Array, values: list[Vector]) -> Vector:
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
        results = [weighted_sum(row, values) for row in matrix]
        for i in _mirrored(matrix):
            even, odd = (matrix[i] + matrix[i + 1]) / 2, (matrix[i] - matrix[i + 1]) / 2
            scale = float(odd[np.abs(odd) > 1e-9][-1])
            evens, odds = weighted_sum(even, values), weighted_sum(odd / scale, values)
            results[i : i + 2] = multiply_add(odds, scale, evens), multiply_add(odds, -scale, evens)
        return results
    paired, values = matrix.copy(), list(values)
    for i in _mirrored(matrix.T):
        values[i], values[i + 1] = values[i] + values[i + 1], values[i] - values[i + 1]
        paired[:, i : i + 2] = matrix[:, i : i + 2] @ np.array([[0.5, 0.5], [0.5, -0.5]])
    return [weighted_sum(row, values) for row in paired]


def _both_ways(matrices: Matrices, patch: list[list[Vector]]) -> Iterator[tuple[Pair, Vector]]:
    """Each place and value of down @ patch @ across.T. The patch is given by columns."""
    down, across = matrices
    columns = [times(down, column) for column in patch]
    for i in range(len(down)):
        for j, value in enumerate(times(across, [column[i] for column in columns])):
            yield (i, j), value


def _pixels(
    patch: Patch, image: Any, stride: Any, size: Pair, format: Format = FLOATS
) -> dict[Pair, Any]:
    spare = patch.spare * format.element.per_lane
    rows = [entry(patch.rows + i) * stride for i in range(size[0])]
    columns = [entry(patch.columns + j) * stride for j in range(size[1])]
    return {
        (i, j): Pointer(
            choose((rows[i] | columns[j]) < 0, spare, image + rows[i] + columns[j]), format
        )
        for i, j in np.ndindex(size)
    }


def _fetch_ahead(patch: Patch, image: Any, stride: Any, size: Pair, format: Format) -> None:
    """Start fetching the pixels of the next tile along, if they are not expected in the cache."""
    with when(patch.ahead != 0):
        pixels = _pixels(patch, image + patch.ahead * stride, stride, size, format)
        step = LINE * format.element.per_lane
        for line in loop(ceil_divide(patch.vectors * LANES, step)):
            for pixel in pixels.values():
                prefetch(pixel + line * step, level=2)


def _to_points(
    matrices: Matrices,
    stored: Element,
    element: Element,
    operand: str = "x",
    in_halves: bool = False,
) -> Callable[[Patch], None]:
    """From pixels that are `stored`, to points of `element`: perhaps in half of each lane."""
    (_, height), (side, width) = (each.shape for each in matrices)
    gains = integer_gains(np.kron(*matrices))

    def from_format(patch: Patch, format: Format) -> None:
        _fetch_ahead(patch, patch.image, patch.stride, (height, width), format)
        pixels = _pixels(patch, patch.image, patch.stride, (height, width), format)
        points, step, vector_step = patch.points, patch.point_step, patch.vector_step
        for vector in loop(patch.vectors):
            square = [
                [load(pixels[i, j] + vector * LANES) for i in range(height)] for j in range(width)
            ]
            for (i, j), value in _both_ways(matrices, square):
                point = i * side + j
                if in_halves:
                    start = Pointer(points >> 1) + vector * (vector_step >> 1)
                    store_half(start + point * (step >> 1), points & 1 != 0, value)
                else:
                    start = Pointer(points, Format(element, gains[point])) + vector * vector_step
                    store(start + point * step, value)

    def transform(patch: Patch) -> None:
        if stored.is_integer:  # the codes' scale is in that of the products
            from_format(patch, Format(stored, zero=patch.x_zero))
        else:
            for format in each_format(patch, operand, stored):
                from_format(patch, format)

    return transform


def _to_pixels(matrices: Matrices, stored: Element | None) -> Callable[[Patch], None]:
    """By the transposes of `matrices`. With nothing `stored`, it only adds the addend."""
    (height, width), size = zip(*(each.shape for each in matrices), strict=True)
    matrices = matrices[0].T, matrices[1].T

    def transform(patch: Patch) -> None:
        points, step = Pointer(patch.points), patch.point_step
        for format in each_format(patch, "out", stored or FLOAT32):
            with when(patch.pool == 0):
                _fetch_ahead(patch, patch.image, patch.stride, size, format)
        for format in each_format(patch, "addend", stored or FLOAT32):
            with when(patch.addend != 0):
                _fetch_ahead(patch, patch.addend, patch.addend_stride, size, format)
        for vector in loop(patch.vectors):
            channel = vector * LANES
            square = [
                [load(points + channel + (i * width + j) * step) for i in range(height)]
                for j in range(width)
            ]
            results = {place: Variable(value) for place, value in _both_ways(matrices, square)}
            if stored:
                _epilogue(patch, results, size, channel, stored)
                continue
            _add(patch, results, size, channel, FLOAT32)
            for place, pixel in _pixels(patch, patch.image, patch.stride, size).items():
                store(pixel + channel, results[place].value)

    return transform


def _add(
    patch: Patch, results: dict[Pair, Variable], size: Pair, channel: Any, stored: Element
) -> None:
    with when(patch.addend != 0):
        for format in each_format(patch, "addend", stored):
            addends = _pixels(patch, patch.addend, patch.addend_stride, size, format)
            for place, pixel in addends.items():
                results[place].value += load(pixel + channel)


def _epilogue(
    patch: Patch, results: dict[Pair, Variable], size: Pair, channel: Any, stored: Element
) -> None:
    bias = load(patch.bias + channel)
    for result in results.values():
        result.value += bias
    activate(patch, results.values())
    _add(patch, results, size, channel, stored)
    low, high, pool = patch.low, patch.high, patch.pool
    for format in each_format(patch, "out", stored):
        with when(pool == 0):
            for place, pixel in _pixels(patch, patch.image, patch.stride, size, format).items():
                store(pixel + channel, clip(results[place].value, low, high))
        for height, width in [(2, 2)] if size[0] > 1 else [(1, 2), (1, 4)]:
            if size[1] % width == 0:
                with when(pool == height * width):
                    pools = size[0] // height, size[1] // width
                    _pool(patch, results, (height, width), pools, channel, format)


def _pool(
    patch: Patch,
    results: dict[Pair, Variable],
    window: Pair,
    pools: Pair,
    channel: Any,
    format: Format,
) -> None:
    low, high = patch.low, patch.high
    corners = {
        (i, j): [results[window[0] * i + y, window[1] * j + x].value for y, x in np.ndindex(window)]
        for i, j in np.ndindex(pools)
    }
    largest = {place: largest_of(values, format.element) for place, values in corners.items()}
    for place, pixel in _pixels(patch, patch.image, patch.stride, pools, format).items():
        store(pixel + channel, clip(largest[place], low, high))
    if format.element == FLOAT32:
        with when(patch.argmax != 0):
            for place, pixel in _pixels(patch, patch.argmax, patch.stride, pools).items():
                store(pixel + channel, first_equal(corners[place], largest[place]))


def _define(name: str, transform: Callable[[Patch], None]) -> None:
    traced(transform)

    def routine(patch: Patch, _task: int, _tasks: int, _images: int, _scratch: int) -> None:
        transform(patch)

    kernel(routine, name)


def _define_scheme(scheme: Scheme, precision: Precision) -> None:
    down = scheme if scheme.axes == 2 else UNTRANSFORMED
    inputs, filters, outputs = zip(down.matrices(), scheme.matrices(), strict=True)
    stored, points = precision.stored, precision.points
    roles = {"input": _to_points(inputs, stored, points), "output": _to_pixels(outputs, stored)}
    if not points.is_integer:  # for training
        roles["filter"] = _to_points(filters, FLOAT32, points)
        roles["output_gradient"] = _to_points(outputs, stored, points, "out", points != FLOAT32)
        if points == FLOAT32:
            roles["filter_gradient"] = _to_pixels(filters, None)
        else:
            roles["input_half"] = _to_points(inputs, stored, points, in_halves=True)
    for role, transform in roles.items():
        _define(precision.kernel(scheme.routine(role)), transform)


for _scheme in SCHEMES:
    for _each in PRECISIONS.values() if _scheme.survives_rounding else [WIDE.kernels]:
        _define_scheme(_scheme, _each)
for _name in ("float32", "bfloat16"):  # which packs the pixels of a 1x1 filter's gradient in pairs
    _define_scheme(UNTRANSFORMED, PRECISIONS[_name])


@inlined
def transform_piece(p: FilterTransform, panel: int, start: int, vectors: int, points: int) -> None:
    """Some vectors of each of a panel's taps."""
    patch = new_patch()
    patch.stride = p.stride
    patch.rows = p.rows
    patch.columns = p.columns
    patch.point_step = p.point_step
    patch.vectors = vectors
    patch.vector_step = LANES
    patch.image, patch.points = p.image + panel * p.image_step + start, points
    transform_patch(p.transform, patch)


@kernel
def transform_filters(
    p: FilterTransform, task: int, tasks: int, _images: int, _scratch: int
) -> None:
    for panel in range(share(p.panels, task, tasks), share(p.panels, task + 1, tasks)):
        transform_piece(p, panel, 0, p.vectors, p.points + panel * p.points_step)
