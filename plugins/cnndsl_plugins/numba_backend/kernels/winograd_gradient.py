"""Winograd's filter gradient: at each point, inputsᵀ @ output gradients, summed over tiles.

The scratch holds a block's transformed inputs, as (point, vector, patch, lane), then one panel of
its transformed gradients, and then the products for a few input channels. Those turn into taps at
once, so the points' sums never reach memory. In bfloat16, two tiles share each lane.
"""

from math import inf

from cnndsl_plugins.numba_backend.arguments.images import WinogradGradient
from cnndsl_plugins.numba_backend.kernels.microkernel import multiply_block, new_block
from cnndsl_plugins.numba_backend.kernels.tracing import kernel
from cnndsl_plugins.numba_backend.kernels.transforms import new_patch, transform_patch
from cnndsl_plugins.numba_backend.kernels.vector import ceil_divide, entry, share
from cnndsl_plugins.numba_backend.kernels.winograd import (
    first_start,
    transform_inputs,
    transform_outputs,
)
from cnndsl_plugins.numba_backend.machine import LANES


@kernel
def winograd_gradient(
    p: WinogradGradient, task: int, tasks: int, images: int, scratch: int
) -> None:
    parts = tasks // p.column_tasks
    part, column_task = task % parts, task // parts
    tiles = images * p.slices * p.down * p.across
    start = share(tiles, part, parts)
    tiles = share(tiles, part + 1, parts) - start
    panels, width = ceil_divide(p.vectors, p.panel_vectors), p.panel_vectors * LANES
    inputs, gradient_step = scratch * p.per_lane, p.output_step // p.per_lane
    gradients = scratch + p.points * p.input_step // p.per_lane
    products = gradients + p.points * gradient_step

    block = new_block()
    block.right_step = width
    block.out_rows = p.product_rows
    block.low, block.high = -inf, inf
    taps = new_patch()
    taps.rows, taps.columns = p.tap_rows, p.tap_columns
    taps.stride = taps.addend_stride = p.depth * width
    taps.points, taps.point_step = products, p.product_step
    pieces = max(ceil_divide(tiles, p.block), 1)
    for piece in range(pieces):
        first = start + share(tiles, piece, pieces)
        count = start + share(tiles, piece + 1, pieces) - first
        block.depth = ceil_divide(count, p.per_lane)
        block.offsets = p.lane_offsets + first_start(p, first)
        transform_inputs(p, first, count, inputs)
        for panel in range(
            share(panels, column_task, p.column_tasks),
            share(panels, column_task + 1, p.column_tasks),
        ):
            block.vectors = min(p.panel_vectors, p.vectors - panel * p.panel_vectors)
            transform_outputs(p, first, count, panel, gradients * p.per_lane, p.zeros, p.per_lane)
            for row in range(0, p.depth, p.row_block):
                block.rows = p.channel_offsets + row
                block.count = min(p.row_block, p.depth - row)
                for point in range(p.points):
                    block.left = inputs - entry(block.offsets) + point * p.input_step
                    block.right = gradients + point * gradient_step
                    block.ahead = block.right + gradient_step
                    block.out = products + point * p.product_step
                    multiply_block(p.multiply, block)
                taps.image = p.filters + (part * panels + panel) * p.filter_step + row * width
                taps.addend = taps.image if piece else 0
                taps.vectors = block.count * p.panel_vectors
                transform_patch(p.transform_taps, taps)
