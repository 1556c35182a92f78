"""Plans a convolution as one matrix product, with a row for each output pixel."""

from dataclasses import asdict, replace
from math import prod

import numpy as np

from cnndsl.ops import Array, Slide, Tensor
from cnndsl_plugins.numba_backend.arguments.images import Product
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import PaddedView
from cnndsl_plugins.numba_backend.lowering.sliding.costs import tile_cycles, worth_fetching
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import by_pool, padded_view, runs
from cnndsl_plugins.numba_backend.lowering.sliding.packing import Band
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import (
    SubConvolution,
    epilogue_of,
)
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, whole_vectors
from cnndsl_plugins.numba_backend.passes.fused_ops import Convolution, size_of


def lower_direct(builder: Builder, sub: SubConvolution, padded: PaddedView, right: int) -> None:
    band, table = sub.band, builder.constants.table
    corners, offsets = sub.offsets(padded, builder.capacity)
    if sub.epilogue.pool:
        corners = by_pool(corners, sub.pool)
        pixels = np.arange(prod(sub.size)).repeat(sub.epilogue.pool)
    else:
        pixels = np.ravel_multi_index(np.ix_(*(run.targets for run in sub.runs)), sub.size)
    pixels = np.add.outer(np.arange(builder.capacity) * sub.out.pixels, pixels)

    depth, count = offsets.size, corners.size
    # The rows of one task stay in its core's cache while every panel passes by.
    row_floats = min(depth, 2 * padded.image * builder.capacity // count + 1)
    row_tasks = -(-count // max(CORE_CACHE // 4 // max(row_floats, 1), 48))
    tasks = builder.tasks(tile_cycles(count, depth, band.vectors), count * band.panels)
    column_tasks = 1
    filters_outweigh_inputs = depth * len(band.outputs) > count * row_floats
    splits_evenly = band.panels % builder.threads == 0 or band.panels >= 6 * builder.threads
    if tasks > 1 and ((filters_outweigh_inputs and splits_evenly) or count < 8 * builder.threads):
        column_tasks = min(builder.threads, band.panels)
    elif tasks > 1:
        row_tasks = max(row_tasks, min(tasks, count // 48))
        row_tasks = -(-row_tasks // builder.threads) * builder.threads

    arguments = Product(
        **asdict(sub.epilogue),
        left=padded.address,
        rows=table(corners),
        count=count // builder.capacity,
        offsets=table(offsets),
        depth=depth,
        right=right,
        right_step=band.width,
        vectors=band.vectors,
        out=sub.out.address,
        out_rows=table(pixels * sub.out.stride),
        addend_rows=table(pixels * sub.addend_stride) if sub.epilogue.addend else 0,
        panel_vectors=band.panel_vectors,
        panel_step=depth * band.width,
        out_panel_step=band.width,
        depth_block=max(depth, 1)
        if sub.epilogue.pool
        else _even_pieces(depth, CORE_CACHE // 8 // band.width),
        row_tasks=row_tasks,
        column_tasks=column_tasks,
        warm=worth_fetching(padded.image * builder.capacity, column_tasks),
    )
    builder.add("product", arguments, row_tasks * column_tasks, "direct", sub.macs)


def _even_pieces(length: int, most: int) -> int:
    return -(-length // -(-length // most)) if length else 1


def stamps_once(builder: Builder, tensor: Tensor, op: Convolution) -> bool:
    """Whether one pixel fills a whole image, as in the input gradient of a dense layer."""
    x, _, bias, *addends = tensor.inputs
    plain = op.transposed and op.groups == 1 and not addends and tensor not in builder.facts.homes
    fills = prod(size_of(x.shape)) == 1 and op.window.size == op.size and not any(op.window.pad)
    return (
        plain
        and fills
        and builder.constants.is_fixed(bias)
        and not builder.constants.value(bias).any()
    )


def lower_stamp(builder: Builder, tensor: Tensor, op: Convolution) -> None:
    """One matrix product, with a column for each channel of each output pixel."""
    x, filters, _ = tensor.inputs
    image = builder.output(tensor)
    out = replace(image, pixels=1, channels=image.image, stride=image.image)
    band = Band(range(out.channels), range(x.channels), out.channels)
    (point,) = runs(Slide(1), 1)

    def pack(values: Array) -> Array:
        taps = values.reshape(len(values), x.channels, -1)
        padded = np.pad(taps, [(0, whole_vectors(len(values)) - len(values)), (0, 0), (0, 0)])
        return band.pack(padded.transpose(2, 0, 1).reshape(-1, x.channels, 1), [point.taps])

    size = size_of(x.shape)
    sub = SubConvolution(x, filters, band, (point,) * len(size), out, size, epilogue_of(op))
    source = padded_view(builder, x, [[run] for run in sub.runs])
    lower_direct(builder, sub, source, builder.arranged(filters, "stamp", pack))
