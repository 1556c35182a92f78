"""Lowers a convolution as one matrix product, with a row for each output pixel."""

from collections.abc import Callable, Hashable
from dataclasses import asdict, replace
from math import prod

import numpy as np

from cnndsl.ops import Array, Slide, Tensor
from cnndsl_plugins.numba_backend.arguments.images import Product
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE
from cnndsl_plugins.numba_backend.lowering.addresses import region_of
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import PaddedView
from cnndsl_plugins.numba_backend.lowering.sliding.costs import (
    FROM_SHARED_CACHE,
    tile_cycles,
    worth_fetching,
)
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import by_pool, padded_view, phases_of
from cnndsl_plugins.numba_backend.lowering.sliding.lanes import Lanes, filter_steps, packed_filters
from cnndsl_plugins.numba_backend.lowering.sliding.packing import Band
from cnndsl_plugins.numba_backend.lowering.sliding.pairs import is_worth_pairing, pair_filters
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import (
    SubConvolution,
    epilogue_of,
)
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, LANES, TILE_ROWS, whole_vectors
from cnndsl_plugins.numba_backend.memory import as_array
from cnndsl_plugins.numba_backend.passes.fused_ops import Convolution, size_of


def lower_direct(
    builder: Builder,
    sub: SubConvolution,
    padded: PaddedView,
    key: Hashable,
    pack: Callable[[Array], Array],
) -> None:
    """`pack` gives the filters as (panel, depth…, width), and `key` names it."""
    band, table = sub.band, builder.constants.table
    corners, offsets = sub.offsets(padded, builder.capacity)
    lanes = Lanes.of(offsets, sub.storage.per_lane)
    if sub.epilogue.pool:
        corners = by_pool(corners, sub.pool)
        pixels = np.arange(prod(sub.size)).repeat(sub.epilogue.pool)
    else:
        pixels = np.ravel_multi_index(np.ix_(*(phase.targets for phase in sub.phases)), sub.size)
    pixels = np.add.outer(np.arange(builder.capacity) * sub.out.pixels, pixels)

    depth, count = len(lanes.offsets), corners.size
    # A block of depth is also far too short for any codes to overflow an int32 sum.
    depth_block = _even_pieces(depth, CORE_CACHE // 8 // band.width)
    if is_paired := is_worth_pairing(builder, sub, lanes):
        depth_block = min(whole_vectors(depth_block), depth)
    # The rows of one task stay in its core's cache while every panel passes by.
    cells = padded.image * builder.capacity // sub.storage.per_lane
    row_floats = min(depth, 2 * cells // count + 1)
    held = depth_block if is_paired else min(row_floats, depth_block)
    row_tasks = -(-count // max(CORE_CACHE // 4 // max(held, 1), 48))
    fetching = depth * len(band.outputs) / FROM_SHARED_CACHE
    tasks = builder.tasks(
        max(tile_cycles(count, depth, band.vectors), fetching), count * band.panels
    )
    column_tasks = 1
    # Outputs that are split by columns cross between cores when the next step splits by rows.
    filters_weigh_more = depth * len(band.outputs) > count * (row_floats + 2 * len(band.outputs))
    splits_evenly = band.panels % builder.threads == 0 or band.panels >= 6 * builder.threads
    if tasks > 1 and ((filters_weigh_more and splits_evenly) or count < 8 * builder.threads):
        column_tasks = min(builder.threads, band.panels)
    elif tasks > 1:
        row_tasks = max(row_tasks, min(tasks, count // 48))
        row_tasks = -(-row_tasks // builder.threads) * builder.threads

    earlier, earlier_rows = sub.out.address, pixels * sub.out.stride
    if depth_block < depth and (sub.epilogue.pool or sub.out.storage != WIDE):
        width = band.vectors * LANES
        earlier, earlier_rows = builder.buffer(count * width), np.arange(count) * width
    arguments = Product(
        **asdict(sub.epilogue) | sub.storage.fields("x"),
        left=padded.address,
        rows=table(corners),
        count=count // builder.capacity,
        offsets=table(lanes.offsets),
        depth=depth,
        right=0,
        right_step=band.width,
        vectors=band.vectors,
        out=sub.out.address,
        out_rows=table(pixels * sub.out.stride),
        addend_rows=table(pixels * sub.addend_stride) if sub.epilogue.addend else 0,
        panel_vectors=band.panel_vectors,
        panel_step=depth * band.width,
        out_panel_step=band.width,
        depth_block=depth_block,
        earlier=earlier,
        earlier_rows=table(earlier_rows),
        in_order=builder.facts.rounds,
        multiply=sub.storage.kernels.kernel("multiply"),
        row_tasks=row_tasks,
        column_tasks=column_tasks,
        warm=worth_fetching(cells, column_tasks),
    )
    if band.panels == 1 and sub.storage == WIDE and depth == depth_block == len(band.inputs):
        tile = TILE_ROWS[band.vectors] * padded.steps[-1] * sub.phases[-1].stride
        arguments.ahead_step = min(tile // depth, LANES) * builder.is_large(cells)
    key = key, lanes.members.tobytes() if sub.storage != WIDE else None

    def in_lanes(values: Array) -> Array:
        return lanes.interleave(pack(values).reshape(band.panels, -1, band.width))

    (pair_filters if is_paired else _add_filters)(builder, sub, arguments, key, in_lanes)
    title = sub.storage.element.titled("direct") + ", paired" * is_paired
    scratch = (count // row_tasks + 8) * (arguments.packed_step + 2) * is_paired
    builder.add("product", arguments, row_tasks * column_tasks, title, sub.macs, scratch)


def _add_filters(
    builder: Builder,
    sub: SubConvolution,
    product: Product,
    key: Hashable,
    pack: Callable[[Array], Array],
) -> None:
    """Integers also need each column's scale and shift."""
    band, storage, constants = sub.band, sub.storage, builder.constants
    product.right = right = packed_filters(builder, sub.filters, key, pack, storage)

    def scales_and_shifts() -> Array:
        shape = band.panels, product.depth, band.width * storage.per_lane
        codes = as_array(
            constants[region_of(right)[1]], shape, np.dtype(f"i{4 // storage.per_lane}")
        )
        sums = codes.sum(axis=1, dtype=np.int64).reshape(-1, storage.per_lane).sum(axis=1)
        own = filter_steps(constants, sub.filters)[band.outputs.start : band.outputs.stop]
        scales = np.pad(own * storage.scale, (0, len(sums) - len(own)))
        return constants.pool.placed(np.array([scales, -storage.zero * scales * sums], np.float32))

    if storage.element.is_integer:
        product.scales = constants.keep((right, storage), scales_and_shifts)
        product.shifts = product.scales + band.panels * band.width


def _even_pieces(length: int, most: int) -> int:
    return -(-length // -(-length // most)) if length else 1


def is_transposed_dense(builder: Builder, tensor: Tensor, op: Convolution) -> bool:
    """Whether one pixel fills a whole image, as in the input gradient of a dense layer."""
    x, _, bias, *addends = tensor.inputs
    is_plain = op.transposed and op.groups == 1 and op.storage == WIDE and not addends
    fills = prod(size_of(x.shape)) == 1 and op.window.size == op.size and not any(op.window.pad)
    if not (is_plain and fills) or tensor in builder.facts.concat_slices:
        return False
    return builder.constants.is_fixed(bias) and not builder.constants.value(bias).any()


def lower_transposed_dense(builder: Builder, tensor: Tensor, op: Convolution) -> None:
    """One matrix product, with a column for each channel of each output pixel."""
    x, filters, _ = tensor.inputs
    image = builder.output(tensor)
    out = replace(image, pixels=1, channels=image.image, stride=image.image)
    band = Band(range(out.channels), range(x.channels), out.channels)
    (point,) = phases_of(Slide(1), 1)

    def pack(values: Array) -> Array:
        taps = values.reshape(len(values), x.channels, -1)
        padded = np.pad(taps, [(0, whole_vectors(len(values)) - len(values)), (0, 0), (0, 0)])
        return band.pack(padded.transpose(2, 0, 1).reshape(-1, x.channels, 1), [point.taps])

    size = size_of(x.shape)
    sub = SubConvolution(x, filters, band, (point,) * len(size), out, size, epilogue_of(op))
    source = padded_view(builder, x, [[phase] for phase in sub.phases])
    lower_direct(builder, sub, source, "transposed dense", pack)
