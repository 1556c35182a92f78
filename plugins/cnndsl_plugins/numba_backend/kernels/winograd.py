"""Winograd convolution, a cache-sized block of tiles at a time.

The scratch holds the block's transformed inputs, as (point, patch, channel), and then one panel
of products, as (point, tile, column).
"""

from math import inf

from cnndsl_plugins.numba_backend.arguments.images import (
    Block,
    FilterTransform,
    OnTheFlyBlock,
    Winograd,
)
from cnndsl_plugins.numba_backend.kernels.microkernel import (
    copy_epilogue,
    multiply_block,
    new_block,
)
from cnndsl_plugins.numba_backend.kernels.tracing import inlined, kernel
from cnndsl_plugins.numba_backend.kernels.transforms import (
    new_patch,
    transform_patch,
    transform_piece,
)
from cnndsl_plugins.numba_backend.kernels.vector import (
    blank,
    caller,
    ceil_divide,
    entry,
    list_of,
    prefetch_all,
    share,
)
from cnndsl_plugins.numba_backend.machine import LANES

new_on_the_fly, multiply_on_the_fly_block = blank(OnTheFlyBlock), caller(OnTheFlyBlock)
filter_transform_at = list_of(FilterTransform)


@inlined
def _place(p: Winograd, tile: int) -> tuple[int, int, int, int]:
    """A tile's image, row, column and slice."""
    in_plane = tile // p.slices
    line = in_plane // p.across
    return line // p.down, line % p.down, in_plane % p.across, tile % p.slices


@inlined
def _next(p: Winograd, image: int, row: int, column: int, level: int) -> tuple[int, int, int, int]:
    """The next tile's place, without the cost of dividing."""
    if level + 1 < p.slices:
        return image, row, column, level + 1
    if column + 1 < p.across:
        return image, row, column + 1, 0
    return (image, row + 1, 0, 0) if row + 1 < p.down else (image + 1, 0, 0, 0)


@inlined
def first_start(p: Winograd, first: int) -> int:
    """A block's first entry in the table of where tiles start. It stands for the scratch."""
    return first % p.slices if p.shared else 0


@inlined
def transform_inputs(p: Winograd, first: int, count: int, scratch: int) -> None:
    patch = new_patch()
    copy_epilogue(p, patch)
    patch.stride = p.x_stride
    patch.point_step = p.input_step
    patch.vectors = ceil_divide(p.channels, LANES)
    patch.vector_step = p.vector_step
    patch.ahead = p.x_ahead
    patch.spare = p.zeros
    starts = p.input_rows + first_start(p, first)
    image, row, column, level = _place(p, first)
    for tile in range(count):
        patch.image = p.x + image * p.x_pixels * p.x_stride
        for group in range(p.shared if tile and level else 0, p.groups):
            patch.rows = p.rows + ((level * p.down + row) * p.groups + group) * p.x_height
            patch.columns = p.columns + (column * p.groups + group) * p.x_width
            patch.points = scratch + entry(starts + tile) - entry(starts) + group * p.group_step
            transform_patch(p.transform_x, patch)
        image, row, column, level = _next(p, image, row, column, level)


@inlined
def transform_outputs(
    p: Winograd, first: int, count: int, panel: int, points: int, spare: int, per_lane: int
) -> None:
    column = panel * p.panel_vectors * LANES
    patch = new_patch()
    copy_epilogue(p, patch)
    patch.stride = p.y_stride
    patch.addend_stride = p.addend_stride
    patch.point_step = p.output_step
    patch.vectors = min(p.panel_vectors, p.vectors - panel * p.panel_vectors)
    patch.vector_step = LANES * per_lane
    patch.ahead = p.y_ahead
    patch.spare = spare
    patch.bias = p.bias + column
    image, row, across, level = _place(p, first)
    for tile in range(count):
        patch.image = p.y + image * p.y_pixels * p.y_stride + column
        if p.argmax:
            patch.argmax = patch.image - p.y + p.argmax
        if p.addend:
            patch.addend = p.addend + image * p.y_pixels * p.addend_stride + column
        patch.rows = p.y_rows + (level * p.down + row) * p.y_height
        patch.columns = p.y_columns + across * p.y_width
        patch.points = points + entry(p.output_rows + tile)
        transform_patch(p.transform_y, patch)
        image, row, across, level = _next(p, image, row, across, level)


@inlined
def _multiply_on_the_fly(p: Winograd, count: int, panel: int, inputs: int, products: int) -> None:
    block = new_on_the_fly()
    block.inputs = inputs
    block.input_step = p.input_step
    block.vector_step = p.vector_step
    block.count = count
    block.depth = p.depth
    block.output_step = p.output_step
    block.width = p.panel_vectors * LANES
    first = panel * p.panel_vectors
    for vector in range(first, min(first + p.panel_vectors, p.vectors)):
        block.filters = p.filters + vector * p.filter_step
        block.out = products + (vector - first) * LANES
        multiply_on_the_fly_block(p.multiply, block)


@inlined
def _at_point(p: Winograd, block: Block, point: int, scratch: int, spare: int) -> None:
    block.left = scratch * p.per_lane - entry(block.rows) + point * p.input_step
    block.packed = scratch + (point * p.input_step >> (p.per_lane >> 1))
    block.terms = spare + block.right_step + 2 * point * block.count


@kernel
def winograd(p: Winograd, task: int, tasks: int, images: int, scratch: int) -> None:
    blocks = tasks // p.column_tasks
    tiles = images * p.slices * p.down * p.across
    first = share(tiles, task % blocks, blocks)
    count = share(tiles, task % blocks + 1, blocks) - first
    if count == 0:
        return
    points = p.points
    inputs, products = scratch * p.per_lane, scratch + points * p.input_step // p.per_lane
    prefetch_all(p.x // p.x_per_lane, p.warm)
    spare = products + points * p.output_step
    transform_inputs(p, first, count, inputs)

    block = new_block()
    block.rows = p.input_rows + first_start(p, first)
    block.count = count
    block.right_step = p.panel_vectors * LANES
    block.out_rows = block.earlier_rows = p.output_rows
    block.in_order = p.in_order
    block.low = -inf
    block.high = inf
    block.depth, block.packed_step = p.depth, p.group_step // p.per_lane
    for point in range(points if p.pair_rows else 0):
        _at_point(p, block, point, scratch, spare)
        multiply_block(p.pair_rows, block)
    panels = ceil_divide(p.vectors, p.panel_vectors)
    column_task = task // blocks
    for panel in range(
        share(panels, column_task, p.column_tasks), share(panels, column_task + 1, p.column_tasks)
    ):
        block.vectors = min(p.panel_vectors, p.vectors - panel * p.panel_vectors)
        if p.on_the_fly:
            _multiply_on_the_fly(p, count, panel, scratch, products)
        else:
            for k in range(0, p.depth, p.depth_block):
                block.offsets, block.depth = p.channel_offsets + k, min(p.depth_block, p.depth - k)
                filters = p.filters + panel * points * p.filter_step
                if p.transform_filters:
                    filters = spare + block.right_step
                    plain = filter_transform_at(p.transform_filters, 0)
                    start = k * block.right_step * p.per_lane
                    vectors = block.depth * p.panel_vectors * p.per_lane
                    transform_piece(plain, panel, start, vectors, filters * p.per_lane)
                for point in range(points):
                    _at_point(p, block, point, scratch, spare)
                    block.scales = p.scales + 2 * (panel * points + point) * block.right_step
                    block.right = filters + point * p.filter_step
                    block.ahead = block.right + p.filter_step
                    block.out = products + point * p.output_step
                    block.earlier = block.out if k else 0
                    multiply_block(p.multiply, block)
        transform_outputs(p, first, count, panel, products, spare, 1)
