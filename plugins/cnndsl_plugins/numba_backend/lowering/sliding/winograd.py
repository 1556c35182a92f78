"""Lowers Winograd convolutions."""

from dataclasses import asdict
from math import prod

import numpy as np

from cnndsl.ops import Array
from cnndsl_plugins.numba_backend.arguments.images import ON_THE_FLY_TILES, Winograd
from cnndsl_plugins.numba_backend.arguments.precisions import BFLOAT16, WIDE
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.lowering.sliding.costs import (
    paired_points_share,
    tile_cycles,
    worth_fetching,
)
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import line_table, pixel_table
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import SubConvolution
from cnndsl_plugins.numba_backend.lowering.sliding.tiling import Tiling
from cnndsl_plugins.numba_backend.lowering.sliding.winograd_filters import (
    depth_of,
    filter_step,
    keep_filters_plain,
    lanes_of,
    odd_lines,
    transform_filters,
)
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, LANES, TILE_ROWS, whole_vectors
from cnndsl_plugins.numba_backend.passes.fused_ops import size_of


def lower_winograd(builder: Builder, sub: SubConvolution, tiling: Tiling, on_the_fly: bool) -> None:
    band, points, element = sub.band, tiling.scheme.points, sub.storage.kernels.points
    tiles = builder.capacity * tiling.count
    tile_rows = TILE_ROWS[band.panel_vectors]
    filter_floats = band.panels * points * filter_step(sub, tiling)
    tile_floats = points * (
        (tiling.groups - tiling.shared) * whole_vectors(len(band.inputs)) // element.per_lane
        + band.width
    )
    # Filters that fit the cache share it with the block. Others are fetched anew for each block,
    # which takes a longer block to pay for.
    room = CORE_CACHE * 3 // 4 - filter_floats
    filters_fit = room >= 2 * tile_rows * tile_floats
    most = room // tile_floats if filters_fit else max(CORE_CACHE * 2 // 3 // tile_floats, 36)
    most = min(most, 48) // tile_rows * tile_rows
    blocks, column_tasks = -(-tiles // most), 1
    cycles = points * tile_cycles(tiles, depth_of(sub, tiling), band.vectors)
    if builder.tasks(cycles, tiles * band.panels) > 1:
        # Threads that split the columns each fetch fewer filters, but transform every tile.
        if (
            tiles < most * builder.threads
            and band.panels % builder.threads == 0
            and filter_floats > CORE_CACHE * max(tiles / builder.threads / 10, 0.5)
        ):
            column_tasks = builder.threads
        else:
            blocks = -(-blocks // builder.threads) * builder.threads

    block = -(-tiles // blocks)
    if on_the_fly:
        tiling.shared = 0  # that kernel wants each group's tiles side by side
        arguments = arguments_for(builder, sub, tiling, block + -block % ON_THE_FLY_TILES)
        keep_filters_plain(builder, sub, tiling, arguments)
    else:
        arguments = arguments_for(builder, sub, tiling, block)
        transform_filters(builder, sub, tiling, arguments, blocks)
    if paired_points_share(element, band, tiling, block) < 1:
        names = ("pair_rows", "multiply_paired")
        arguments.pair_rows, arguments.multiply = map(sub.storage.kernels.kernel, names)
    x = _input(builder, sub)
    arguments.warm = worth_fetching(builder.capacity * x.image // x.storage.per_lane, column_tasks)
    arguments.column_tasks = column_tasks
    title = element.titled(f"winograd {tiling.scheme.name}") + (
        ", on-the-fly filters" if on_the_fly else ", paired" * bool(arguments.pair_rows)
    )
    builder.add(
        "winograd", arguments, blocks * column_tasks, title, sub.macs, _scratch(arguments, sub)
    )


def _scratch(arguments: Winograd, sub: SubConvolution) -> int:
    per_point = arguments.input_step // arguments.per_lane + arguments.output_step
    per_point += arguments.filter_step if arguments.transform_filters else 0
    per_point += 2 * arguments.block if arguments.pair_rows else 0
    return arguments.points * per_point + sub.band.width


def _input(builder: Builder, sub: SubConvolution) -> View:
    """The transform can round to bfloat16 by itself."""
    is_either = sub.storage.element == BFLOAT16
    return builder.found(sub.x) if is_either else builder.view(sub.x, sub.storage)


def arguments_for(builder: Builder, sub: SubConvolution, tiling: Tiling, block: int) -> Winograd:
    band, table, x = sub.band, builder.constants.table, _input(builder, sub)
    kernels, per_lane = sub.storage.kernels, sub.storage.kernels.points.per_lane
    scheme, groups, shared = tiling.scheme, tiling.groups, tiling.shared
    size = size_of(sub.x.shape, len(sub.phases))
    inputs = [axis.inputs() for axis in tiling.axes]
    rows, columns = line_table(inputs[:-1], size[:-1], size[-1]), pixel_table(inputs[-1], size[-1])
    outputs = [axis.outputs() for axis in tiling.axes]
    for axis, side in enumerate(sub.pool):
        outputs[axis] = outputs[axis][:, ::side] // side
    y_rows = line_table(outputs[:-1], sub.size[:-1], sub.size[-1])

    channels, group_step = len(band.inputs), whole_vectors(len(band.inputs))
    firsts, patches = tiling.patches(block)

    # How many pixels further on the next tile reads and writes.
    y_step = scheme.outputs * tiling.axes[-1].output_gap
    x_step = y_step * sub.phases[-1].stride
    if tiling.slices > 1:
        x_step, y_step = prod(size[1:]) * sub.phases[0].stride, prod(sub.size[1:])

    def for_each_group(positions: Array) -> int:
        return table(np.broadcast_to(positions, (len(positions), groups, positions.shape[2])))

    def ahead(view: View, pixels: int) -> int:
        cells = builder.capacity * view.image // view.storage.per_lane
        return pixels if builder.is_large(cells) else 0

    return Winograd(
        **asdict(sub.epilogue) | x.storage.fields("x"),
        x=x.address + band.inputs.start,
        x_stride=x.stride,
        x_pixels=x.pixels,
        rows=for_each_group(rows),
        columns=for_each_group(columns),
        y=sub.out.address,
        y_stride=sub.out.stride,
        y_pixels=sub.out.pixels,
        y_rows=table(y_rows),
        y_columns=table(outputs[-1]),
        slices=tiling.slices,
        down=len(rows) // tiling.slices,
        across=len(columns),
        vectors=band.vectors,
        zeros=builder.constants.zeros(group_step + band.width, x.storage),
        points=scheme.points,
        x_height=rows.shape[2],
        x_width=columns.shape[2],
        y_height=y_rows.shape[1],
        y_width=outputs[-1].shape[1],
        groups=groups,
        shared=shared,
        group_step=group_step,
        addend_stride=sub.addend_stride,
        channels=channels,
        depth=depth_of(sub, tiling),
        depth_block=depth_of(sub, tiling),
        filters=0,
        vector_step=LANES,
        x_ahead=ahead(x, x_step),
        y_ahead=ahead(sub.out, y_step),
        filter_step=filter_step(sub, tiling),
        panel_vectors=band.panel_vectors,
        block=block,
        input_step=odd_lines(patches * group_step // per_lane) * per_lane,
        per_lane=per_lane,
        in_order=builder.facts.rounds,
        output_step=odd_lines(block * band.width),
        input_rows=table(firsts * group_step),
        output_rows=table(np.arange(block) * band.width),
        channel_offsets=table(lanes_of(sub, tiling).offsets),
        column_tasks=1,
        transform_x=kernels.kernel(scheme.routine("input")),
        transform_y=kernels.kernel(scheme.routine("output")),
        multiply=kernels.kernel("multiply" if sub.storage == WIDE else "multiply_points"),
    )
