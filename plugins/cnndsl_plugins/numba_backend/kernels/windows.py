"""Ops that slide a window over each channel by itself: depthwise, max pooling and resampling.

Several neighbouring outputs are summed side by side. For the common square windows, and for
segments of other depthwise ones, a pixel is loaded once for all the windows that hold it. Any
other window is read tap by tap.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from cnndsl_plugins.numba_backend.arguments.images import (
    SEGMENTS,
    SLIDES,
    WINDOW_PIXELS,
    Windows,
    window_kernel,
)
from cnndsl_plugins.numba_backend.arguments.precisions import PRECISIONS, Precision
from cnndsl_plugins.numba_backend.kernels.activations import activate
from cnndsl_plugins.numba_backend.kernels.elements import Format, each_format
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
    ceil_divide,
    clip,
    entry,
    load,
    maximum,
    multiply_add,
    read,
    share,
    splat,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES


def _define(
    precision: Precision,
    name: str,
    start: Callable[..., Vector],
    take: Callable[..., Vector],
    taps: int = 1,
    stride: int = 1,
    is_square: bool = False,
) -> None:
    """`take` adds one pixel into one total. A window's rows are read `taps` at a time."""
    span, stored = (WINDOW_PIXELS - 1) * stride + taps, precision.stored

    @traced
    def piece_of_line(p: Windows, line: int, piece: int) -> None:
        image, width, zeros = line // p.down, p.vectors * LANES, p.zeros * stored.per_lane
        x = p.x + image * p.x_pixels * p.x_stride
        row_taps, column_taps, rows, columns = p.row_taps, p.column_taps, p.rows, p.columns
        first_row, first = (line - image * p.down) * row_taps, piece * WINDOW_PIXELS
        weights, low, high = Pointer(p.weights), p.low, p.high
        # Integer codes are summed as they are, and scaled once at the end.
        codes, scale = Format(stored, zero=p.x_zero), p.x_factor if stored.is_integer else 1

        def sources_at(place: Any) -> list[Any]:
            entries = [entry(columns + place + i) for i in range(span)]
            return [Pointer(choose(column < 0, zeros, x + column), codes) for column in entries]

        places = [
            choose(first + i < p.across, first + i, p.across - 1) for i in range(WINDOW_PIXELS)
        ]
        outs = [p.y + (line * p.across + place) * p.y_stride for place in places]
        shared = sources_at(piece * span) if is_square else []
        groups = column_taps // taps
        for vector in loop(p.vectors):
            channel = vector * LANES
            totals = [Variable(start(p, channel) * (1 / scale)) for _ in outs]
            for group in [0] if is_square else loop(groups):
                place = (piece * groups + group) * span
                sources = shared or sources_at(place)
                for i in range(taps) if is_square else loop(row_taps):
                    row = entry(rows + first_row + i)
                    with when(row >= 0):
                        tap = weights + ((i * column_taps + group * taps) * width + channel)
                        values = [load(source + (row + channel)) for source in sources]
                        for j in range(taps):
                            for pixel, total in enumerate(totals):
                                value = values[pixel * stride + j]
                                total.value = take(
                                    p,
                                    total.value,
                                    value,
                                    tap + j * width,
                                    first_row + i,
                                    place + pixel,
                                )
            for total in totals:
                total.value *= scale
            activate(p, totals)
            # Backwards, since the spare totals past the end of a line land on its last pixel.
            for format in each_format(p, "out", stored):
                for out, total in reversed(list(zip(outs, totals, strict=True))):
                    store(Pointer(out, format) + channel, clip(total.value, low, high))

    def sweep(p: Windows, task: int, tasks: int, images: int, _scratch: int) -> None:
        pieces = ceil_divide(p.across, WINDOW_PIXELS)
        count = images * p.down * pieces
        first, end = share(count, task, tasks), share(count, task + 1, tasks)
        line, piece = first // pieces, first % pieces
        for _ in range(first, end):
            piece_of_line(p, line, piece)
            piece += 1
            if piece == pieces:
                line, piece = line + 1, 0

    kernel(sweep, precision.kernel(window_kernel(name, taps, stride, is_square)))


def _filter(p: Windows, total: Vector, value: Vector, weight: Any, row: Any, column: Any) -> Vector:
    return multiply_add(value, load(weight), total)


def _blend(p: Windows, total: Vector, value: Vector, weight: Any, row: Any, column: Any) -> Vector:
    return multiply_add(value * read(p.column_shares + column), read(p.row_shares + row), total)


def _bias(p: Windows, channel: Any) -> Vector:
    return load(p.bias + channel)


def _larger(p: Windows, total: Vector, value: Vector, *_: Any) -> Vector:
    return maximum(value, total)


_WINDOWS = {"depthwise": (_bias, _filter), "max_pool": (lambda *_: splat(-inf), _larger)}
for _each in PRECISIONS.values():
    _define(_each, "resample", lambda *_: splat(0), _blend)
    for _name, (_start, _take) in _WINDOWS.items():
        _define(_each, _name, _start, _take)
        for _slide in SLIDES[_name]:
            _define(_each, _name, _start, _take, *_slide, is_square=True)
    for _slide in SEGMENTS:
        _define(_each, "depthwise", _bias, _filter, *_slide)
