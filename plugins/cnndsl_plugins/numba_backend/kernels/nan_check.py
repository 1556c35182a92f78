"""int8 has no code for NaN. So the inputs are searched for it, and the outputs filled with it."""

from math import nan
from operator import add

from cnndsl_plugins.numba_backend.arguments.matrices import NanCheck, Samples
from cnndsl_plugins.numba_backend.kernels.elements import is_nan
from cnndsl_plugins.numba_backend.kernels.tracing import Variable, choose, kernel, loop, traced
from cnndsl_plugins.numba_backend.kernels.vector import (
    Pointer,
    across_lanes,
    list_of,
    load,
    load_some,
    read,
    share,
    splat,
    store,
    store_some,
)
from cnndsl_plugins.numba_backend.machine import LANES

samples_at = list_of(Samples)


@traced
def _search(start: int, length: int, flag: int) -> None:
    """One comparison tests two vectors."""
    found, pairs = Variable(load(flag)), length // (2 * LANES)
    for pair in loop(pairs):
        at = Pointer(start) + pair * 2 * LANES
        found.value = choose(is_nan(load(at), load(at + LANES)), nan, found.value)
    rest = [load_some(start + at, length - at) for at in ((2 * pairs + i) * LANES for i in (0, 1))]
    found.value = choose(is_nan(*rest), nan, found.value)
    store(flag, across_lanes(add, found.value))


def find_nan(p: NanCheck, part: int, _tasks: int, images: int, _scratch: int) -> None:
    for image in range(images):
        flag = p.flags + (image * p.parts + part) * LANES
        store(flag, splat(0))
        for index in range(p.count):
            x = samples_at(p.arrays, index)
            first, end = share(x.length, part, p.parts), share(x.length, part + 1, p.parts)
            _search(x.address + image * x.length + first, end - first, flag)


def fill_nan(p: NanCheck, _task: int, _tasks: int, images: int, _scratch: int) -> None:
    for flag in range(images * p.parts):
        for index in range(p.count if read(p.flags + flag * LANES) != 0 else 0):
            y = samples_at(p.arrays, index)
            for at in range(0, y.length, LANES):
                store_some(y.address + flag // p.parts * y.length + at, y.length - at, splat(nan))


kernel(find_nan, "find_nan@int8")
kernel(fill_nan, "fill_nan@int8")
