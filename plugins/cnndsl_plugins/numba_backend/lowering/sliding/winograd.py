"""Plans Winograd convolutions and their filter gradients."""

from dataclasses import asdict

import numpy as np

from cnndsl.ops import Array
from cnndsl_plugins.numba_backend.arguments.images import (
    ON_THE_FLY_TILES,
    FilterTransform,
    Winograd,
)
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.lowering.sliding.costs import (
    tile_cycles,
    tiles_of,
    worth_fetching,
)
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import pixel_table
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import SubConvolution
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, LANES, LINE, TILE_ROWS, whole_vectors
from cnndsl_plugins.numba_backend.passes.fused_ops import size_of
from cnndsl_plugins.numba_backend.toom_cook import ON_THE_FLY_SCHEME, Scheme

GRADIENT_BLOCK = 48  # tiles summed in registers between two visits to the filters' gradient


def lower_winograd(builder: Builder, sub: SubConvolution, scheme: Scheme, on_the_fly: bool) -> None:
    band, points = sub.band, scheme.side**2
    tiles = builder.capacity * tiles_of(scheme, sub.rows, sub.columns)
    tile_rows = TILE_ROWS[band.panel_vectors]
    filter_floats = band.panels * points * _filter_step(sub)
    tile_floats = points * (whole_vectors(len(band.inputs)) + band.width)
    # Filters that fit the cache share it with the block. Others are fetched anew for each block,
    # which takes a longer block to pay for.
    room = CORE_CACHE * 3 // 4 - filter_floats
    most = (
        room // tile_floats
        if room >= 2 * tile_rows * tile_floats
        else max(CORE_CACHE * 2 // 3 // tile_floats, 36)
    )
    most = min(most, 48) // tile_rows * tile_rows
    blocks, column_tasks = -(-tiles // most), 1
    if (
        builder.tasks(
            points * tile_cycles(tiles, len(band.inputs), band.vectors), tiles * band.panels
        )
        > 1
    ):
        if (
            tiles < most * builder.threads
            and band.panels % builder.threads == 0
            and filter_floats > CORE_CACHE // 2
        ):
            column_tasks = builder.threads
        else:
            blocks = -(-blocks // builder.threads) * builder.threads

    block = -(-tiles // blocks)
    if on_the_fly:
        arguments = _arguments(builder, sub, scheme, block + -block % ON_THE_FLY_TILES, "output")
        _keep_filters_plain(builder, sub, arguments)
    else:
        arguments = _arguments(builder, sub, scheme, block, "output")
        arguments.filters = _transformed_filters(builder, sub, scheme)
    arguments.warm = worth_fetching(builder.capacity * builder.view(sub.x).image, column_tasks)
    arguments.column_tasks = column_tasks
    title = _title(scheme) + (", on-the-fly filters" if on_the_fly else "")
    builder.add(
        "winograd", arguments, blocks * column_tasks, title, sub.macs, _scratch(arguments, sub)
    )


def _keep_filters_plain(builder: Builder, sub: SubConvolution, arguments: Winograd) -> None:
    """Have the kernel transform the filters as it goes."""
    band = sub.band

    def pack(values: Array) -> Array:
        packed = sub.pack(values).reshape(
            band.panels, -1, len(band.inputs), band.panel_vectors, LANES
        )
        return packed.transpose(0, 3, 2, 1, 4)

    arguments.on_the_fly, arguments.multiply = True, "multiply_on_the_fly"
    arguments.filters = builder.arranged(sub.filters, (sub.key, "on_the_fly"), pack)
    arguments.filter_step = len(band.inputs) * ON_THE_FLY_SCHEME.taps**2 * LANES
    arguments.input_rows = builder.constants.table(np.arange(arguments.block) * LANES)
    arguments.vector_step = arguments.block * LANES


def lower_winograd_gradient(builder: Builder, sub: SubConvolution, scheme: Scheme) -> View:
    """`sub.out` is the output's gradient. Each pixel of the result is one part of the sum."""
    band, points = sub.band, scheme.side**2
    filter_floats = band.panels * points * _filter_step(sub)
    by_columns = band.panels % builder.threads == 0 and filter_floats > CORE_CACHE
    parts, column_tasks = (1, builder.threads) if by_columns else (builder.threads, 1)
    sums = builder.buffer(parts * filter_floats)
    arguments = _arguments(builder, sub, scheme, GRADIENT_BLOCK, "output_gradient")
    arguments.filters = sums
    arguments.column_tasks = column_tasks
    arguments.output_rows = builder.constants.table(
        np.arange(max(GRADIENT_BLOCK, len(band.inputs))) * band.width
    )
    title = f"{_title(scheme)} gradient"
    builder.add(
        "winograd_gradient",
        arguments,
        parts * column_tasks,
        title,
        sub.macs,
        _scratch(arguments, sub),
    )

    floats = band.panels * scheme.taps**2 * len(band.inputs) * band.width
    packed = builder.buffer(parts * floats)
    transform = _filter_transform(builder, sub, scheme, packed, sums, "filter_gradient")
    transform.panels *= parts
    builder.add(
        "transform_filters", transform, builder.tasks(parts * filter_floats / 4, transform.panels)
    )
    return View(packed, parts, floats, floats, batched=False)


def _title(scheme: Scheme) -> str:
    return f"winograd {scheme.name}"


def _apart(floats: int) -> int:
    """An odd number of cache lines, so that the points do not all fall in the same cache sets."""
    return (-(-floats // LINE) | 1) * LINE


def _filter_step(sub: SubConvolution) -> int:
    return _apart(len(sub.band.inputs) * sub.band.width)


def _scratch(arguments: Winograd, sub: SubConvolution) -> int:
    return arguments.side**2 * (arguments.input_step + arguments.output_step) + sub.band.width


def _arguments(
    builder: Builder, sub: SubConvolution, scheme: Scheme, block: int, role: str
) -> Winograd:
    band, table, x = sub.band, builder.constants.table, builder.view(sub.x)
    height, width = size_of(sub.x.shape)
    down, across = sub.rows.tiles(scheme), sub.columns.tiles(scheme)
    assert down and across
    y_rows, y_columns = (
        each[:, ::2] // 2 if sub.epilogue.pool else each for _, each in (down, across)
    )
    depth, step = whole_vectors(len(band.inputs)), scheme.outputs * int(sub.columns.distances[1])

    def ahead(view: View, pixels: int) -> int:
        return pixels if builder.capacity * view.image > builder.threads * CORE_CACHE else 0

    return Winograd(
        **asdict(sub.epilogue),
        x=x.address + band.inputs.start,
        x_stride=x.stride,
        x_pixels=x.pixels,
        rows=table(pixel_table(down[0], height, width)),
        columns=table(pixel_table(across[0], width)),
        y=sub.out.address,
        y_stride=sub.out.stride,
        y_pixels=sub.out.pixels,
        y_rows=table(pixel_table(y_rows, *sub.size)),
        y_columns=table(y_columns),
        down=len(y_rows),
        across=len(y_columns),
        vectors=band.vectors,
        zeros=builder.constants.zeros(depth + band.width),
        side=scheme.side,
        y_side=y_rows.shape[1],
        addend_stride=sub.addend_stride,
        channels=len(band.inputs),
        filters=0,
        vector_step=LANES,
        x_ahead=ahead(x, step * scheme.stride),
        y_ahead=ahead(sub.out, step),
        filter_step=_filter_step(sub),
        panel_vectors=band.panel_vectors,
        block=block,
        input_step=_apart(block * depth),
        output_step=_apart(block * band.width),
        input_rows=table(np.arange(block) * depth),
        output_rows=table(np.arange(block) * band.width),
        channel_offsets=table(np.arange(depth)),
        column_tasks=1,
        transform_x=scheme.routine("input"),
        transform_y=scheme.routine(role),
    )


def _filter_transform(
    builder: Builder, sub: SubConvolution, scheme: Scheme, packed: int, points: int, role: str
) -> FilterTransform:
    band, taps = sub.band, np.arange(scheme.taps)
    tap_floats = len(band.inputs) * band.width
    return FilterTransform(
        image=packed,
        stride=tap_floats,
        rows=builder.constants.table(taps * scheme.taps),
        columns=builder.constants.table(taps),
        points=points,
        point_step=_filter_step(sub),
        vectors=len(band.inputs) * band.panel_vectors,
        panels=band.panels,
        image_step=scheme.taps**2 * tap_floats,
        points_step=scheme.side**2 * _filter_step(sub),
        transform=scheme.routine(role),
    )


def _transformed_filters(builder: Builder, sub: SubConvolution, scheme: Scheme) -> int:
    """As (panel, point, input channel, width): now if they are fixed, and else on each call."""
    floats = sub.band.panels * scheme.side**2 * _filter_step(sub)
    if not builder.constants.is_fixed(sub.filters):
        packed, points = builder.arranged(sub.filters, sub.key, sub.pack), builder.buffer(floats)
        transform = _filter_transform(builder, sub, scheme, packed, points, "filter")
        builder.add("transform_filters", transform, builder.tasks(floats / 4, transform.panels))
        return points

    def transform_now() -> Array:
        _, matrix, _ = scheme.matrices()
        both_ways = np.kron(matrix, matrix).astype(np.float32)
        packed = sub.pack(builder.constants.value(sub.filters))
        packed = packed.reshape(sub.band.panels, both_ways.shape[1], -1)
        cells = builder.constants.pool.allocate(floats)
        points = cells[:floats].reshape(sub.band.panels, len(both_ways), -1)
        with np.errstate(all="ignore"):
            np.matmul(both_ways, packed, out=points[..., : packed.shape[2]])
        return cells

    return builder.constants.keep((sub.filters, sub.key, scheme), transform_now)
