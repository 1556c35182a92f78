"""An embedding and its gradient. No index is used before it has been checked."""

from typing import Any

from cnndsl_plugins.numba_backend.arguments.matrices import Lookup
from cnndsl_plugins.numba_backend.kernels.tracing import inlined, kernel, traced
from cnndsl_plugins.numba_backend.kernels.vector import (
    call_code,
    load,
    load_some,
    multiply_add,
    read,
    share,
    splat,
    store,
    store_some,
)
from cnndsl_plugins.numba_backend.machine import LANES


@inlined
def _row_for(p: Lookup, position: int) -> int:
    """-1 if the index there names no row."""
    pixel = position // p.index_channels
    index = read(p.indices + pixel * p.index_stride + position - pixel * p.index_channels)
    return int(index) if 0 <= index < p.rows and index == int(index) else -1


@traced
def _refuse(p: Lookup, images: int) -> None:
    record: Any = p
    call_code(p.refuse, record.raw, 0, 1, images, 0)


@kernel
def lookup(p: Lookup, task: int, tasks: int, images: int, _scratch: int) -> None:
    count = p.count * images
    for position in range(share(count, task, tasks), share(count, task + 1, tasks)):
        row = _row_for(p, position)
        if row < 0:
            _refuse(p, images)
            return
        for at in range(0, p.width, LANES):
            store(p.values + position * p.stride + at, load(p.table + row * p.width + at))


@kernel
def lookup_gradient(p: Lookup, task: int, tasks: int, images: int, _scratch: int) -> None:
    """Each task sums its own rows of the table, so the order of the sums never changes."""
    first, end = share(p.rows, task, tasks), share(p.rows, task + 1, tasks)
    for at in range(first * p.width, end * p.width, LANES):
        store_some(p.table + at, end * p.width - at, splat(0))
    for position in range(p.count * images):
        row = _row_for(p, position)
        if first <= row < end:
            for at in range(0, p.width, LANES):
                place, length = p.table + row * p.width + at, p.width - at
                grad = load(p.values + position * p.stride + at)
                store_some(place, length, multiply_add(grad, splat(1), load_some(place, length)))
