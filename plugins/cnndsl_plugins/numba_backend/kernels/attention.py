"""Attention by the online softmax of FlashAttention: no map of scores is stored.

Everything is transposed, so that a panel of queries lies across the lanes. A softmax then runs
down the rows, and keys and values are the microkernel's left matrix, which may lie in any order.
"""

from math import inf

from cnndsl_plugins.numba_backend.arguments.matrices import KEY_BLOCK, PANEL, Heads
from cnndsl_plugins.numba_backend.kernels.functions import VECTOR_FUNCTIONS
from cnndsl_plugins.numba_backend.kernels.matmul import pack_columns, pack_rows
from cnndsl_plugins.numba_backend.kernels.microkernel import multiply_block, new_block
from cnndsl_plugins.numba_backend.kernels.tracing import (
    Variable,
    inlined,
    kernel,
    loop,
    traced,
    when,
)
from cnndsl_plugins.numba_backend.kernels.vector import (
    Pointer,
    ceil_divide,
    larger,
    load,
    share,
    splat,
    store,
    store_some,
    transposed,
)
from cnndsl_plugins.numba_backend.machine import LANES

exp = VECTOR_FUNCTIONS["exp"]
LOWEST = -3e38  # not -inf, which would give NaN when it is taken from itself


@inlined
def multiply_panel(
    p: Heads,
    left: tuple[int, int, int],
    right: tuple[int, int],
    out: tuple[int, int],
    sizes: tuple[int, int, int],
    adds: bool,
) -> None:
    """Each operand is an address and its tables or step. `sizes` is (rows, depth, vectors)."""
    block = new_block()
    block.left, block.rows, block.offsets = left
    block.right, block.right_step = right
    block.out, block.out_rows = out
    block.count, block.depth, block.vectors = sizes
    block.low, block.high, block.ahead = -inf, inf, block.right
    block.addend, block.addend_rows = block.out if adds else 0, block.out_rows
    multiply_block(p.multiply, block)


@traced
def _scale(panel: int, rows: int, vectors: int, factor: float) -> None:
    for row in loop(rows):
        for vector in loop(vectors):
            at = panel + row * PANEL + vector * LANES
            store(at, load(at) * factor)


@traced
def _fold_in(scores: int, keys: int, sums: int, size: int, state: int) -> None:
    """Turn a column of scores into powers, and shrink the earlier sums if the largest has grown."""
    earlier, column = load(state), Pointer(scores)
    largest = Variable(earlier)
    for key in loop(keys):
        largest.value = larger(load(column + key * PANEL), largest.value)
    shrink = exp(earlier - largest.value)
    total = Variable(load(state + PANEL) * shrink)
    for key in loop(keys):
        power = exp(load(column + key * PANEL) - largest.value)
        store(column + key * PANEL, power)
        total.value += power
    store(state, largest.value)
    store(state + PANEL, total.value)
    for row in loop(size):
        store(sums + row * PANEL, load(sums + row * PANEL) * shrink)


@traced
def _normalize(sums: int, size: int, state: int) -> None:
    reciprocal = 1 / load(state + PANEL)
    store(state + PANEL, reciprocal)
    for row in loop(size):
        store(sums + row * PANEL, load(sums + row * PANEL) * reciprocal)


@traced
def _unpack_square(source: int, target: int, stride: int, lines: int, length: int) -> None:
    square = transposed([load(source + row * PANEL) for row in range(LANES)])
    for line, vector in enumerate(square):
        with when(lines > line):
            store_some(target + line * stride, length, vector)


@inlined
def unpack_columns(p: Heads, panel: int, count: int, out: int) -> None:
    for column in range(0, count, LANES):
        for k in range(0, p.size, LANES):
            source, target = panel + k * PANEL + column, out + column * p.out_stride + k
            _unpack_square(source, target, p.out_stride, count - column, p.size - k)


@inlined
def gather_head(p: Heads, qkv: int, keys: int, values: int) -> None:
    """Bring one head's keys and values together, since a pixel's stride would crowd the cache."""
    vectors, width = ceil_divide(p.size, LANES), p.heads * p.size
    pack_rows(qkv + width, p.qkv_rows, p.positions, vectors, keys, vectors * LANES)
    pack_rows(qkv + 2 * width, p.qkv_rows, p.positions, vectors, values, vectors * LANES)


@inlined
def lay_out(p: Heads, scratch: int) -> tuple[int, int, int, int, int, int, int]:
    """The places of what `attend` needs, and the end of them."""
    padded = ceil_divide(p.size, LANES) * LANES
    queries, sums = scratch, scratch + padded * PANEL
    state = sums + padded * PANEL
    scores = state + 2 * PANEL
    keys = scores + KEY_BLOCK * PANEL
    values = keys + p.positions * padded
    return queries, sums, state, scores, keys, values, values + p.positions * padded


@inlined
def attend(p: Heads, source: int, count: int, scratch: int) -> None:
    """Fill `sums` with the outputs of `count` queries.

    `state` is left with a row of their largest scores, and one of 1 / the sums of their powers.
    """
    queries, sums, state, scores, keys, values, _ = lay_out(p, scratch)
    vectors, padded = ceil_divide(count, LANES), ceil_divide(p.size, LANES) * LANES
    pack_columns(source, p.qkv_rows, count, p.size, queries)
    _scale(queries, p.size, vectors, p.scale)
    for at in range(0, count, LANES):
        store(state + at, splat(LOWEST))
        store(state + PANEL + at, splat(0))
    blocks = ceil_divide(p.positions, KEY_BLOCK)
    for index in range(blocks):
        first = share(p.positions, index, blocks)
        rows = share(p.positions, index + 1, blocks) - first
        left = (keys + first * padded, p.head_rows, p.counting)
        multiply_panel(
            p, left, (queries, PANEL), (scores, p.panel_rows), (rows, p.size, vectors), False
        )
        for at in range(0, count, LANES):
            _fold_in(scores + at, rows, sums + at, p.size if first else 0, state + at)
        left = (values + first * padded, p.counting, p.head_rows)
        multiply_panel(
            p, left, (scores, PANEL), (sums, p.panel_rows), (p.size, rows, vectors), first > 0
        )
    for at in range(0, count, LANES):
        _normalize(sums + at, p.size, state + at)


@inlined
def queries_of(p: Heads, panel: int, panels: int) -> tuple[int, int]:
    """A panel's first query, and how many it has."""
    vectors = ceil_divide(p.positions, LANES)
    first = share(vectors, panel, panels) * LANES
    return first, min(share(vectors, panel + 1, panels) * LANES, p.positions) - first


@kernel
def attention(p: Heads, task: int, tasks: int, images: int, scratch: int) -> None:
    _, sums, _, _, keys, values, _ = lay_out(p, scratch)
    panels = ceil_divide(p.positions, PANEL)
    jobs = images * p.heads * panels
    start = share(jobs, task, tasks)
    for job in range(start, share(jobs, task + 1, tasks)):
        pixel, channel = job // panels // p.heads * p.positions, job // panels % p.heads * p.size
        qkv = p.qkv + pixel * p.qkv_stride + channel
        if job == start or job % panels == 0:
            gather_head(p, qkv, keys, values)
        first, count = queries_of(p, job % panels, panels)
        attend(p, qkv + first * p.qkv_stride, count, scratch)
        unpack_columns(p, sums, count, p.out + (pixel + first) * p.out_stride + channel)
