"""A softmax over the channels. Each pixel stays in the nearest cache for all three passes."""

from math import inf
from operator import add

from cnndsl_plugins.numba_backend.arguments.matrices import Rows
from cnndsl_plugins.numba_backend.kernels.functions import VECTOR_FUNCTIONS
from cnndsl_plugins.numba_backend.kernels.tracing import Variable, choose, kernel, loop, traced
from cnndsl_plugins.numba_backend.kernels.vector import (
    Pointer,
    across_lanes,
    first_lanes,
    larger,
    load,
    share,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES

exp = VECTOR_FUNCTIONS["exp"]


@traced
def _softmax_row(source: int, target: int, channels: int) -> None:
    x, y, vectors = Pointer(source), Pointer(target), (channels - 1) // LANES
    last = choose(first_lanes(channels - vectors * LANES), load(x + vectors * LANES), -inf)
    running = Variable(last)
    for i in loop(vectors):
        running.value = larger(load(x + i * LANES), running.value)
    largest = across_lanes(larger, running.value)
    running.value = exp(last - largest)
    store(y + vectors * LANES, running.value)
    for i in loop(vectors):
        power = exp(load(x + i * LANES) - largest)
        store(y + i * LANES, power)
        running.value += power
    reciprocal = 1 / across_lanes(add, running.value)
    for i in loop(vectors + 1):
        store(y + i * LANES, load(y + i * LANES) * reciprocal)


@kernel
def softmax(p: Rows, task: int, tasks: int, images: int, _scratch: int) -> None:
    rows = p.pixels * images
    for row in range(share(rows, task, tasks), share(rows, task + 1, tasks)):
        _softmax_row(p.source + row * p.source_stride, p.out + row * p.out_stride, p.channels)
