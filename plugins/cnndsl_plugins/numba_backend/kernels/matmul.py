"""Products of two activations. The right one is packed into panels as it is needed."""

from math import inf

from cnndsl_plugins.numba_backend.arguments.matrices import DEPTH_BLOCK, PANEL, StackedProduct
from cnndsl_plugins.numba_backend.kernels.microkernel import multiply_block, new_block
from cnndsl_plugins.numba_backend.kernels.tracing import choose, inlined, kernel, traced
from cnndsl_plugins.numba_backend.kernels.vector import (
    ceil_divide,
    entry,
    load,
    share,
    store,
    transposed,
)
from cnndsl_plugins.numba_backend.machine import LANES, TILE_VECTORS


@traced
def _pack_square(source: int, lines: int, count: int, target: int) -> None:
    """The last of `count` lines stands in for any that are missing."""
    starts = [entry(lines + choose(count > line, line, count - 1)) for line in range(LANES)]
    for row, vector in enumerate(transposed([load(source + start) for start in starts])):
        store(target + row * PANEL, vector)


@inlined
def pack_columns(source: int, lines: int, count: int, depth: int, panel: int) -> None:
    """Each of `count` lines becomes a column of `panel`, whose rows come in whole squares."""
    for column in range(0, count, LANES):
        for k in range(0, depth, LANES):
            _pack_square(source + k, lines + column, count - column, panel + k * PANEL + column)


@inlined
def pack_rows(source: int, lines: int, count: int, vectors: int, target: int, step: int) -> None:
    for row in range(count):
        line = source + entry(lines + row)
        for at in range(0, vectors * LANES, LANES):
            store(target + row * step + at, load(line + at))


@kernel
def matmul(p: StackedProduct, task: int, tasks: int, images: int, scratch: int) -> None:
    vectors = ceil_divide(p.columns, LANES)
    panels = ceil_divide(vectors, TILE_VECTORS)
    jobs = (images if p.batched else 1) * p.stack * p.row_parts * panels
    block = new_block()
    block.low, block.high = -inf, inf
    block.right = block.ahead = scratch
    block.right_step = PANEL
    for job in range(share(jobs, task, tasks), share(jobs, task + 1, tasks)):
        matrix, part = job // panels // p.row_parts, job // panels % p.row_parts
        panel = job % panels
        image, start = matrix // p.stack, matrix % p.stack
        first, column = share(p.count, part, p.row_parts), share(vectors, panel, panels) * LANES
        right = p.right + image * p.right_image + entry(p.right_starts + start)
        block.left = p.left + image * p.left_image + entry(p.left_starts + start)
        block.rows, block.count = p.rows + first, share(p.count, part + 1, p.row_parts) - first
        block.vectors = share(vectors, panel + 1, panels) - column // LANES
        block.out = p.out + matrix * p.out_step + column
        block.out_rows = block.addend_rows = p.out_rows + first
        for k in range(0, p.depth, DEPTH_BLOCK):
            depth = min(DEPTH_BLOCK, p.depth - k)
            if p.transposed:
                count = min(block.vectors * LANES, p.columns - column)
                pack_columns(right + k, p.right_lines + column, count, depth, scratch)
            else:
                pack_rows(right + column, p.right_lines + k, depth, block.vectors, scratch, PANEL)
            block.offsets, block.depth = p.offsets + k, depth
            block.addend = block.out if k else 0
            multiply_block(p.multiply, block)
