"""The gradients of max pooling and of depthwise filters."""

from math import inf

from cnndsl_plugins.numba_backend.arguments.images import STRETCH, Windows
from cnndsl_plugins.numba_backend.kernels.elements import is_nan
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
    ceil_divide,
    entry,
    if_equal,
    load,
    maximum,
    multiply_add,
    share,
    splat,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES

TAPS_AT_ONCE = 4  # a multiply-add takes as many cycles


@traced
def _winner(value: Vector, largest: Vector, tap: Vector, winner: Vector) -> Vector:
    return choose((value > largest) | is_nan(value) | (winner < 0), tap, winner)


@traced
def _if_won(winner: Vector, tap: Vector, grad: Vector, earlier: Vector) -> Vector:
    return choose(winner == tap, earlier + grad, earlier)


@inlined
def _route(p: Windows, image: int, window: int, low: int, high: int) -> None:
    """Give one window's gradient to its winner, if that lies between these offsets."""
    down = window // p.across
    rows = p.rows + down * p.row_taps
    columns = p.columns + (window - down * p.across) * p.column_taps
    grads = p.y + (image * p.y_pixels + window) * p.y_stride
    for channel in range(0, p.vectors * LANES, LANES):
        start = image * p.x_pixels * p.x_stride + channel
        largest, winner = splat(-inf), splat(-1)
        for i in range(p.row_taps):
            for j in range(p.column_taps):
                row, column = entry(rows + i), entry(columns + j)
                if row | column >= 0:
                    value = load(p.x + start + row + column)
                    winner = _winner(value, largest, splat(i * p.column_taps + j), winner)
                    largest = maximum(largest, value)
        grad = load(grads + channel)
        for i in range(p.row_taps):
            for j in range(p.column_taps):
                row, column = entry(rows + i), entry(columns + j)
                if row | column >= 0 and low <= row + column < high:
                    at = p.result + start + row + column
                    earlier = splat(0) if p.tiles_exactly else load(at)
                    store(at, _if_won(winner, splat(i * p.column_taps + j), grad, earlier))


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
                for vector in range(p.vectors):
                    store(pixel + vector * LANES, splat(0))
        for window in range(entry(ranges + 2), entry(ranges + 3)):
            _route(p, image, window, low, high)


@kernel
def unpool(p: Windows, task: int, tasks: int, images: int, _scratch: int) -> None:
    """The gradient of a 2x2 pool whose argmax were noted."""
    width, lines = p.vectors * LANES, images * p.down
    for line in range(share(lines, task, tasks), share(lines, task + 1, tasks)):
        for down in range(2):
            out = p.result + (2 * line + down) * 2 * p.across * width
            for pixel in range(line * p.across, (line + 1) * p.across):
                grads, argmax = p.y + pixel * p.y_stride, p.argmax + pixel * width
                for channel in range(0, width, LANES):
                    grad, winner = load(grads + channel), load(argmax + channel)
                    store(out + channel, if_equal(winner, 2 * down, grad))
                    store(out + width + channel, if_equal(winner, 2 * down + 1, grad))
                out += 2 * width


@traced
def _sum_taps(p: Windows, x: int, grads: int, first: int, first_tap: int, sums: int) -> None:
    """Add one stretch's products for a few taps of a row, and one vector of channels."""
    columns, count, y_stride, zeros = p.columns, p.column_taps, p.y_stride, p.zeros
    taps = [choose(first_tap + i < count, first_tap + i, first_tap) for i in range(TAPS_AT_ONCE)]
    totals = [Variable(0) for _ in taps]
    for step in loop(choose(p.across - first < STRETCH, p.across - first, STRETCH)):
        grad = load(grads + (first + step) * y_stride)
        for tap, total in zip(taps, totals, strict=True):
            column = entry(columns + (first + step) * count + tap)
            value = load(choose(column < 0, zeros, x + column))
            total.value = multiply_add(value, grad, total.value)
    for i, total in enumerate(totals):
        with when(first_tap + i < count):
            at = sums + (first_tap + i) * p.vectors * LANES
            store(at, load(at) + total.value)


@kernel
def depthwise_gradient(p: Windows, task: int, tasks: int, images: int, _scratch: int) -> None:
    """Each task sums its stretches of lines into its own (row tap, column tap, channel) part."""
    width = p.vectors * LANES
    taps = p.row_taps * p.column_taps
    part = p.result + task * taps * width
    for vector in range(taps * p.vectors):
        store(part + vector * LANES, splat(0))
    per_line = ceil_divide(p.across, STRETCH)
    stretches = images * p.down * per_line
    for stretch in range(share(stretches, task, tasks), share(stretches, task + 1, tasks)):
        line, first = stretch // per_line, stretch % per_line * STRETCH
        image = line // p.down
        for channel in range(0, width, LANES):
            grads = p.y + line * p.across * p.y_stride + channel
            for i in range(p.row_taps):
                row = entry(p.rows + (line - image * p.down) * p.row_taps + i)
                if row < 0:
                    continue
                x = p.x + image * p.x_pixels * p.x_stride + row + channel
                sums = part + i * p.column_taps * width + channel
                for tap in range(0, p.column_taps, TAPS_AT_ONCE):
                    _sum_taps(p, x, grads, first, tap, sums)
