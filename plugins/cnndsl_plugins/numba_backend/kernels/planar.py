"""Convolution with pixels across the lanes, for when too few filters would leave lanes empty.

It is the register tile with its sides swapped: each row is a filter, and the vectors are stretches
of an image that has a plane for each channel. With pooling they are the four corners of each pool.
"""

from functools import reduce
from itertools import chain
from typing import Any

from cnndsl_plugins.numba_backend.arguments.images import PLANE_FILTERS, PLANE_VECTORS, Planar
from cnndsl_plugins.numba_backend.kernels.activations import activate
from cnndsl_plugins.numba_backend.kernels.microkernel import accumulate
from cnndsl_plugins.numba_backend.kernels.tracing import Variable, kernel, loop, traced, when
from cnndsl_plugins.numba_backend.kernels.vector import (
    Pointer,
    ceil_divide,
    clip,
    entry,
    load,
    maximum,
    read,
    share,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES


def _tile(p: Planar, x: Any, out: Any, first: Any, count: int) -> None:
    pixels, filters, offsets = map(Pointer, (x, p.filters + first, p.offsets))
    step = p.channels
    sums = [
        [Variable(read(p.bias + first + row)) for _ in range(PLANE_VECTORS)] for row in range(count)
    ]
    for k in loop(p.depth):
        values = [
            load(pixels + entry(offsets + k * PLANE_VECTORS + v)) for v in range(PLANE_VECTORS)
        ]
        accumulate(sums, [filters + k * step + row for row in range(count)], values)
    activate(p, chain(*sums))
    low, high, pool, plane = p.low, p.high, p.pool, p.out_plane
    with when(pool != 0):
        for row, totals in enumerate(sums):
            largest = reduce(maximum, [total.value for total in totals])
            store(out + (first + row) * plane, clip(largest, low, high))
    with when(pool == 0):
        for row, totals in enumerate(sums):
            for v, total in enumerate(totals):
                store(out + (first + row) * plane + v * LANES, clip(total.value, low, high))


@traced
def _some_filters(p: Planar, x: int, out: int, first: int, count: int) -> None:
    for rows in range(1, PLANE_FILTERS + 1):
        with when(count == rows):
            _tile(p, x, out, first, rows)


@kernel
def planar(p: Planar, task: int, tasks: int, images: int, _scratch: int) -> None:
    stretches = p.out_plane // p.stretch
    groups = ceil_divide(p.channels, PLANE_FILTERS)
    size = ceil_divide(p.channels, groups)
    start = share(images * stretches, task, tasks)
    image, at = start // stretches, start % stretches * p.stretch
    for _ in range(start, share(images * stretches, task + 1, tasks)):
        x, out = p.x + image * p.x_image + at, p.out + image * p.channels * p.out_plane + at
        first = 0
        while first < p.channels:
            _some_filters(p, x, out, first, min(size, p.channels - first))
            first += size
        at += p.stretch
        if at == p.out_plane:
            image, at = image + 1, 0
