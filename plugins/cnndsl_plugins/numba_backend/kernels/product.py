"""Direct convolution, dense layers and their filter gradients, as one blocked matrix product."""

from math import inf

from cnndsl_plugins.numba_backend.arguments.images import Block, Product
from cnndsl_plugins.numba_backend.kernels.microkernel import (
    copy_epilogue,
    multiply_block,
    new_block,
)
from cnndsl_plugins.numba_backend.kernels.tracing import inlined, kernel
from cnndsl_plugins.numba_backend.kernels.vector import (
    ceil_divide,
    entry,
    if_equal,
    load,
    prefetch_all,
    share,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES


@inlined
def _unpool(p: Product, block: Block, k: int, scratch: int) -> None:
    """Spread this block's pooled rows of `right` over their four pixels each, in the scratch."""
    width = block.vectors * LANES
    pools = block.right - k * p.right_step + k // 4 * p.right_step
    for pool in range(block.depth // 4):
        for vector in range(block.vectors):
            at = pools + pool * p.right_step + vector * LANES
            grad, chosen = load(at), load(at - p.right + p.argmax)
            for corner in range(4):
                store(
                    scratch + (4 * pool + corner) * width + vector * LANES,
                    if_equal(chosen, corner, grad),
                )
    block.right = block.ahead = scratch
    block.right_step = width


@inlined
def _next_stretch(p: Product, block: Block, panel: int, next_k: int) -> int:
    """Of the large operand: the next rows, or this panel's share of the next block of depth."""
    if not p.sums_images:
        return p.left + entry(block.rows) + 3 * p.ahead_step * p.depth
    start = (
        p.right + next_k * p.right_step if p.fetches_right else p.left + entry(p.offsets + next_k)
    )
    step = p.right_step if p.fetches_right else p.count
    return start + share(step * p.depth_block, panel, ceil_divide(p.vectors, p.panel_vectors))


@kernel
def product(p: Product, task: int, tasks: int, images: int, scratch: int) -> None:
    row_task = task % p.row_tasks
    column_task = task // p.row_tasks % p.column_tasks
    part = task // (p.row_tasks * p.column_tasks)
    parts = tasks // (p.row_tasks * p.column_tasks)
    rows = p.count if p.sums_images else p.count * images
    depth = p.depth * images if p.sums_images else p.depth

    # Rows and depth are shared out in fours, which keeps each pool's pixels together.
    first_row = 4 * share(ceil_divide(rows, 4), row_task, p.row_tasks)
    end_row = min(4 * share(ceil_divide(rows, 4), row_task + 1, p.row_tasks), rows)
    if first_row >= end_row:
        return
    panels = ceil_divide(p.vectors, p.panel_vectors)
    first_panel = share(panels, column_task, p.column_tasks)
    end_panel = share(panels, column_task + 1, p.column_tasks)
    first_k = 4 * share(ceil_divide(depth, 4), part, parts)
    end_k = min(4 * share(ceil_divide(depth, 4), part + 1, parts), depth)

    prefetch_all(p.left // p.x_per_lane, p.warm)
    block = new_block()
    block.left = p.left
    block.rows = p.rows + first_row
    block.out_rows = block.earlier_rows = p.earlier_rows + first_row
    block.addend_rows = p.addend_rows + first_row
    block.count = end_row - first_row
    block.right_step = p.right_step
    block.in_order, block.ahead_step = p.in_order, p.ahead_step
    block.out_per_lane, block.low, block.high = 1, -inf, inf
    for piece in range(max(ceil_divide(end_k - first_k, p.depth_block), 1)):
        k = first_k + piece * p.depth_block
        block.offsets = p.offsets + k
        block.depth = min(p.depth_block, end_k - k)
        finished = k + block.depth == end_k
        if finished:
            copy_epilogue(p, block)
            block.out_rows = p.out_rows + first_row
        scales = p.scales
        if p.pair_rows:
            block.packed, block.packed_step = scratch, p.packed_step
            block.terms = scratch + block.count * p.packed_step
            block.gains = p.gains + k * p.x_per_lane
            multiply_block(p.pair_rows, block)
            scales += piece * panels * 2 * p.right_step
        for panel in range(first_panel, end_panel):
            column = panel * p.panel_vectors * LANES
            block.vectors = min(p.panel_vectors, p.vectors - panel * p.panel_vectors)
            block.right = p.right + panel * p.panel_step + k * p.right_step
            block.ahead = block.right + p.panel_step
            if panel + 1 == end_panel:
                block.ahead = p.right + first_panel * p.panel_step
                block.ahead += 0 if finished else (k + block.depth) * p.right_step
            if p.ahead_step:
                block.ahead = _next_stretch(p, block, panel, min(k + block.depth, depth - 1))
            place = part * p.part_step + panel * p.out_panel_step
            block.out = (p.out if finished else p.earlier) + place
            block.earlier = p.earlier + place if piece else 0
            block.scales = scales + (2 * column if p.pair_rows else column)
            block.shifts = p.shifts + column if p.shifts and piece == 0 else 0
            block.bias = p.bias + column if p.bias and piece == 0 else 0
            block.addend = p.addend + column if p.addend and finished else 0
            if p.unpools:
                _unpool(p, block, k, scratch)
            elif p.argmax:
                block.argmax = p.argmax + column
            multiply_block(p.multiply, block)
