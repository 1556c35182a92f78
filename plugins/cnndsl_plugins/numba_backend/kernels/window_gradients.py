"""The gradients of max pooling and of depthwise filters."""

from collections.abc import Iterator
from functools import reduce
from math import inf
from operator import add, mul
from typing import Any

from cnndsl_plugins.numba_backend.arguments.images import (
    SEGMENTS,
    WINDOW_PIXELS,
    Windows,
    window_kernel,
)
from cnndsl_plugins.numba_backend.kernels.elements import is_nan
from cnndsl_plugins.numba_backend.kernels.tracing import (
    Variable,
    choose,
    kernel,
    loop,
    traced,
    when,
)
from cnndsl_plugins.numba_backend.kernels.vector import (
    Pointer,
    ceil_divide,
    entry,
    if_equal,
    load,
    maximum,
    prefetch_all,
    share,
    splat,
    store,
)
from cnndsl_plugins.numba_backend.kernels.windows import fetch_ahead
from cnndsl_plugins.numba_backend.machine import LANES


@traced
def _route(p: Windows, image: int, window: int, low: int, high: int) -> None:
    """Give one window's gradient to its argmax, if that lies between these offsets."""
    down, row_taps, column_taps = window // p.across, p.row_taps, p.column_taps
    rows = Pointer(p.rows + down * row_taps)
    columns = Pointer(p.columns + (window - down * p.across) * column_taps)
    grads, start = p.y + (image * p.y_pixels + window) * p.y_stride, image * p.x_pixels * p.x_stride
    overlaps = p.tiles_exactly == 0

    def taps() -> Iterator[Any]:
        for i in loop(row_taps):
            for j in loop(column_taps):
                row, column = entry(rows + i), entry(columns + j)
                with when(row | column >= 0):
                    yield row + column

    for vector in loop(p.vectors):
        x, result = (Pointer(each + start + vector * LANES) for each in (p.x, p.result))
        largest, grad = Variable(-inf), Variable(load(grads + vector * LANES))
        for tap in taps():
            largest.value = maximum(load(x + tap), largest.value)
        for tap in taps():
            wins = (load(x + tap) == largest.value) | is_nan(load(x + tap))
            with when((low <= tap) & (tap < high)):
                total = Variable(choose(wins, grad.value, 0))
                with when(overlaps):
                    total.value += load(result + tap)
                store(result + tap, total.value)
            grad.value = choose(wins, 0, grad.value)  # only the first of equals gets it


@kernel
def max_pool_gradient(p: Windows, task: int, tasks: int, images: int, _scratch: int) -> None:
    """The result is laid out like x. Windows overlap, so it is its pixels that are shared out."""
    parts = images * p.parts
    for part in range(share(parts, task, tasks), share(parts, task + 1, tasks)):
        image, ranges = part // p.parts, p.part_table + part % p.parts * 4
        low, high = entry(ranges), entry(ranges + 1)
        if not p.tiles_exactly:
            result = p.result + image * p.x_pixels * p.x_stride
            for pixel in range(result + low, result + high, p.x_stride):
                prefetch_all(pixel - p.result + p.x, p.vectors * LANES)
                for vector in range(p.vectors):
                    store(pixel + vector * LANES, splat(0))
        for window in range(entry(ranges + 2), entry(ranges + 3)):
            _route(p, image, window, low, high)


@kernel
def unpool(p: Windows, task: int, tasks: int, images: int, _scratch: int) -> None:
    """The gradient of a 2x2 pool whose argmax was noted. An odd last row or column gets zeros."""
    width, lines = p.vectors * LANES, images * p.down
    for line in range(share(lines, task, tasks), share(lines, task + 1, tasks)):
        image, row = line // p.down, line % p.down
        for down in range(2):
            out = p.result + (image * p.x_pixels + (2 * row + down) * p.x_width) * width
            for pixel in range(line * p.across, (line + 1) * p.across):
                grads, argmax = p.y + pixel * p.y_stride, p.argmax + pixel * width
                for channel in range(0, width, LANES):
                    grad, chosen = load(grads + channel), load(argmax + channel)
                    store(out + channel, if_equal(chosen, 2 * down, grad))
                    store(out + width + channel, if_equal(chosen, 2 * down + 1, grad))
                out += 2 * width
            pixels = p.x_width % 2
            if down and row + 1 == p.down:
                pixels += p.x_pixels - 2 * p.down * p.x_width
            for at in range(out, out + pixels * width, LANES):
                store(at, splat(0))


def _define_depthwise(taps: int, stride: int) -> None:
    """It reads the same pieces of lines as the depthwise filter does, `taps` at a time."""
    span = (WINDOW_PIXELS - 1) * stride + taps

    @traced
    def piece_of_line(p: Windows, line: int, piece: int, sums: int) -> None:
        image, first = line // p.down, piece * WINDOW_PIXELS
        width, zeros = p.vectors * LANES, p.zeros
        x = p.x + image * p.x_pixels * p.x_stride
        rows = p.rows + (line - image * p.down) * p.row_taps
        y = p.y + (line * p.across + first) * p.y_stride
        outputs = [
            Pointer(choose(first + i < p.across, y + i * p.y_stride, zeros))
            for i in range(WINDOW_PIXELS)
        ]
        row_taps, column_taps, groups = p.row_taps, p.column_taps, p.column_taps // taps
        for group in loop(groups):
            columns = [entry(p.columns + (piece * groups + group) * span + i) for i in range(span)]
            sources = [Pointer(choose(column < 0, zeros, x + column)) for column in columns]
            for vector in loop(p.vectors):
                channel = vector * LANES
                grads = [load(output + channel) for output in outputs]
                fetch_ahead(p, line, piece * p.vectors + vector)
                for i in loop(row_taps):
                    with when((row := entry(rows + i)) >= 0):
                        values = [load(source + (row + channel)) for source in sources]
                        for j in range(taps):
                            at = sums + (i * column_taps + group * taps + j) * width + channel
                            store(at, load(at) + reduce(add, map(mul, values[j::stride], grads)))

    def sweep(p: Windows, task: int, tasks: int, images: int, _scratch: int) -> None:
        """Each task sums its pieces into its own (row tap, column tap, channel) part."""
        vectors = p.row_taps * p.column_taps * p.vectors
        sums, pieces = p.result + task * vectors * LANES, ceil_divide(p.across, WINDOW_PIXELS)
        for vector in range(vectors):
            store(sums + vector * LANES, splat(0))
        count = images * p.down * pieces
        for piece in range(share(count, task, tasks), share(count, task + 1, tasks)):
            piece_of_line(p, piece // pieces, piece % pieces, sums)

    kernel(sweep, window_kernel("depthwise_gradient", taps, stride))


for _slide in ((1, 1), *SEGMENTS):
    _define_depthwise(*_slide)
