"""Lowers the gradient of filters: the same product as a convolution, summed over pixels instead."""

from dataclasses import replace
from math import prod

import numpy as np

from cnndsl.ops import Array, Tensor
from cnndsl_plugins.numba_backend.arguments.images import Epilogue, Product
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE, Storage
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import View, is_consecutive
from cnndsl_plugins.numba_backend.lowering.sliding import windows
from cnndsl_plugins.numba_backend.lowering.sliding.costs import best_method, tile_cycles
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import by_pool, padded_view, phases_of
from cnndsl_plugins.numba_backend.lowering.sliding.packing import bands
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import SubConvolution
from cnndsl_plugins.numba_backend.lowering.sliding.tiling import Tiling
from cnndsl_plugins.numba_backend.lowering.sliding.winograd_gradient import lower_winograd_gradient
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, TILE_ROWS, whole_vectors
from cnndsl_plugins.numba_backend.passes.fused_ops import HALVING, FilterGradient, Unpooled, size_of
from cnndsl_plugins.numba_backend.toom_cook import UNTRANSFORMED

DEPTH_BLOCK = 6144  # floats of the output's gradient that stay in the nearest cache
WORTH_PAIRING = 64  # channels on each side of a 1x1 filter, for its gradient to use bfloat16


def lower_filter_gradient(builder: Builder, tensor: Tensor, op: FilterGradient) -> None:
    x, grad = tensor.inputs
    shape = (grad.channels, x.channels // op.groups, *op.window.size)
    if op.groups > 1 and shape[:2] == (op.groups, 1):
        return windows.lower_depthwise_gradient(builder, tensor, op)
    size = size_of(grad.shape, len(op.window))
    axes = tuple(phases_of(slide, length)[0] for slide, length in zip(op.window, size, strict=True))
    numbered = np.arange(1, prod(shape) + 1, dtype=np.int32).reshape(shape)
    if order := builder.facts.packed.get(tensor):
        numbered = order.unpack(numbered)
    storage = Storage("bfloat16") if op.precision == "bfloat16" else WIDE
    for band in bands(grad.channels, x.channels, op.groups):
        tiling = best_method(builder, band, axes, tensor, storage, is_gradient=True).tiling
        is_deep = min(len(band.inputs), len(band.outputs)) >= WORTH_PAIRING
        if storage != WIDE and is_deep and prod(op.window.size) == 1:
            tiling = Tiling(UNTRANSFORMED, axes)
        # Where nothing else needs the unpooled gradient, it never reaches memory.
        is_pooled = (
            isinstance(grad.op, Unpooled) and not tiling and len(builder.facts.consumers(grad)) == 1
        )
        is_pooled = is_pooled and not any(side % 2 for side in size)
        grads = builder.view(grad.inputs[1]) if is_pooled else None
        epilogue = Epilogue()
        if grads and grads.stride == whole_vectors(grads.channels):
            epilogue.argmax = builder.placement.argmax(grad.inputs[0], band.outputs.start)
        else:
            grads = builder.view(grad)
        grads = grads.channels_from(band.outputs.start, len(band.outputs))
        sub = SubConvolution(x, tensor, band, axes, grads, size, epilogue)
        if tiling:
            parts = lower_winograd_gradient(builder, replace(sub, storage=storage), tiling)
            numbers = tiling.pack(band, numbered)
        else:
            parts, numbers = _lower_direct(builder, sub), sub.pack(numbered)
        table = _unpacking(numbers)
        if order and parts.pixels == 1 and is_consecutive(table):
            builder.placement.put(tensor, View.of(tensor.shape, parts.address))
        else:
            target = builder.output(tensor).address + band.outputs.start * prod(shape[1:])
            builder.gather(parts.address, table, target, parts=parts.pixels, part_step=parts.stride)
    return None


def _unpacking(numbers: Array) -> Array:
    """Where each filter value lies, given the packed numbers of the values and zeros between."""
    places = np.flatnonzero(numbers)
    found = numbers.ravel()[places]
    table = np.empty(len(places), np.int32)
    table[found - found.min()] = places
    return table


def _lower_direct(builder: Builder, sub: SubConvolution) -> View:
    """Gives packed filters, as a pixel for each part of the sum."""
    band, table = sub.band, builder.constants.table
    padded = padded_view(builder, sub.x, [[phase] for phase in sub.phases])
    corners, taps = sub.offsets(padded, builder.capacity)
    floats = band.panels * taps.size * band.width
    tasks = builder.tasks(tile_cycles(taps.size, corners.size, band.vectors), corners.size)
    # Small filters are summed in parts, so that each thread reads only its own images.
    is_small = floats <= min(CORE_CACHE, corners.size * len(band.outputs))
    parts = min(tasks, builder.threads) if is_small else 1
    row_tasks = max(tasks if parts == 1 else 1, -(-floats // CORE_CACHE))
    sums = View(builder.buffer(parts * floats), parts, floats, floats, batched=False)
    arguments = Product(
        left=padded.address,
        unpools=bool(sub.epilogue.argmax),
        argmax=sub.epilogue.argmax,
        rows=table(taps),
        count=taps.size,
        offsets=table(by_pool(corners, HALVING.size) if sub.epilogue.argmax else corners),
        depth=corners.size // builder.capacity,
        sums_images=True,
        right=sub.out.address,
        right_step=sub.out.stride,
        vectors=band.vectors,
        out=sums.address,
        out_rows=(out_rows := table(np.arange(taps.size) * band.width)),
        earlier=sums.address,
        earlier_rows=out_rows,
        panel_vectors=band.panel_vectors,
        panel_step=band.width,
        out_panel_step=taps.size * band.width,
        depth_block=DEPTH_BLOCK // band.width // 4 * 4,
        row_tasks=row_tasks,
        column_tasks=1,
        part_step=floats,
    )
    widest = max(taps.size, sub.out.stride)
    if taps.size == len(band.inputs) and row_tasks == 1 and builder.is_large(corners.size * widest):
        tiles = band.panels * -(-taps.size // TILE_ROWS[band.panel_vectors])
        arguments.fetches_right, arguments.ahead_step = widest > taps.size, -(-widest // tiles)
    builder.add("product", arguments, row_tasks * parts, "direct gradient", sub.macs, DEPTH_BLOCK)
    return sums
