"""Winograd's filters: transformed once, on each call, or as they are used."""

from functools import reduce

import numpy as np

from cnndsl.ops import Array
from cnndsl_plugins.numba_backend.arguments.images import FilterTransform, Winograd
from cnndsl_plugins.numba_backend.arguments.precisions import MOST_POINT, integer_gains
from cnndsl_plugins.numba_backend.lowering import addresses
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.constants import encoded
from cnndsl_plugins.numba_backend.lowering.sliding.lanes import Lanes
from cnndsl_plugins.numba_backend.lowering.sliding.pairs import scaled_filters
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import SubConvolution
from cnndsl_plugins.numba_backend.lowering.sliding.tiling import Tiling
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, LANES, LINE, whole_lines, whole_vectors
from cnndsl_plugins.numba_backend.toom_cook import ON_THE_FLY_SCHEME

# In floats of transformed filters: too many to keep, and as many as are then made at a time.
SPILLED, PIECE = 16 * CORE_CACHE, CORE_CACHE * 9 // 32
FEW_BLOCKS = 4


def odd_lines(floats: int) -> int:
    """An odd number of cache lines, so that the points do not all fall in the same cache sets."""
    return whole_lines(floats) | LINE


def lanes_of(sub: SubConvolution, tiling: Tiling) -> Lanes:
    """The depth of the product at each point: the channels of each group's patch."""
    channels = len(sub.band.inputs)
    offsets = np.add.outer(np.arange(tiling.groups) * whole_vectors(channels), np.arange(channels))
    return Lanes.of(offsets, sub.storage.kernels.points.per_lane)


def depth_of(sub: SubConvolution, tiling: Tiling) -> int:
    return tiling.groups * -(-len(sub.band.inputs) // sub.storage.kernels.points.per_lane)


def filter_step(sub: SubConvolution, tiling: Tiling) -> int:
    return odd_lines(depth_of(sub, tiling) * sub.band.width)


def transform_filters(
    builder: Builder, sub: SubConvolution, tiling: Tiling, arguments: Winograd, blocks: int
) -> None:
    """As (panel, point, lane of depth, width): now if they are fixed, and else on each call.

    If they would spill from the cache, each of a few `blocks` transforms them piece by piece.
    """
    band, scheme, element = sub.band, tiling.scheme, sub.storage.kernels.points
    floats, lanes = band.panels * scheme.points * filter_step(sub, tiling), lanes_of(sub, tiling)
    key = (sub.key, scheme, tiling.axes[-1].tap_gap, sub.storage)

    def pack(values: Array) -> Array:
        taps = tiling.pack(band, values).reshape(
            band.panels, scheme.taps**scheme.axes, -1, band.width
        )
        return lanes.interleave(taps)

    if not builder.constants.is_fixed(sub.filters):
        packed = builder.arranged(sub.filters, key, pack)
        if floats > SPILLED and blocks <= FEW_BLOCKS:
            arguments.depth_block = PIECE // (scheme.points * band.width)
            arguments.filter_step = odd_lines(arguments.depth_block * band.width)
            arguments.transform_filters = [
                _filter_transform(builder, sub, tiling, packed, arguments)
            ]
        else:
            arguments.filters = builder.buffer(floats)
            step = _filter_transform(builder, sub, tiling, packed, arguments)
            builder.add("transform_filters", step, builder.tasks(floats / 4, step.panels))
        return

    def transform_now() -> Array:
        inputs, filters, _ = (reduce(np.kron, [each] * scheme.axes) for each in scheme.matrices())
        cells = builder.constants.pool.allocate(
            floats + band.panels * scheme.points * 2 * band.width
        )
        panels = cells[:floats].reshape(band.panels, scheme.points, -1)
        scales = cells[floats:-LANES].reshape(band.panels, scheme.points, 2, -1)
        for panel, taps in enumerate(pack(builder.constants.value(sub.filters))):
            # Many small products, since a large one would leave BLAS's threads spinning.
            by_lane = taps.reshape(*taps.shape[:2], -1).swapaxes(0, 1)
            points = np.empty((scheme.points, *taps.shape[1:]), np.float32)
            np.matmul(
                filters.astype(np.float32),
                by_lane,
                out=points.reshape(*points.shape[:2], -1).swapaxes(0, 1),
            )
            if element.is_integer:
                points, sizes, scales[panel, :, 1] = scaled_filters(points, element, MOST_POINT)
                scales[panel, :, 0] = sizes * sub.storage.scale / integer_gains(inputs)[:, None]
            values = encoded(points, element).reshape(scheme.points, -1).view(np.float32)
            panels[panel, :, : values.shape[1]] = values
        return cells

    with np.errstate(all="ignore"):
        arguments.filters = builder.constants.keep((sub.filters, key, "transformed"), transform_now)
    arguments.scales = arguments.filters + floats  # which follow integer ones


def _filter_transform(
    builder: Builder, sub: SubConvolution, tiling: Tiling, packed: int, product: Winograd
) -> FilterTransform:
    band, scheme = sub.band, tiling.scheme
    kernels = sub.storage.kernels
    per_lane = kernels.points.per_lane
    taps, tap_floats = np.arange(scheme.taps), depth_of(sub, tiling) * per_lane * band.width
    return FilterTransform(
        image=packed,
        stride=tap_floats,
        rows=builder.constants.table(taps * scheme.taps),
        columns=builder.constants.table(taps),
        points=product.filters and addresses.packed(product.filters, per_lane),
        point_step=product.filter_step * per_lane,
        vectors=tap_floats // LANES,
        panels=band.panels,
        image_step=scheme.taps**scheme.axes * tap_floats,
        points_step=tiling.scheme.points * product.filter_step * per_lane,
        transform=kernels.kernel(scheme.routine("filter")),
    )


def keep_filters_plain(
    builder: Builder, sub: SubConvolution, tiling: Tiling, arguments: Winograd
) -> None:
    """Have the kernel transform the filters as it goes."""
    band = sub.band

    def pack(values: Array) -> Array:
        packed = tiling.pack(band, values).reshape(
            band.panels, -1, arguments.depth, band.panel_vectors, LANES
        )
        return packed.transpose(0, 3, 2, 1, 4)

    arguments.on_the_fly, arguments.multiply = True, "multiply_on_the_fly"
    arguments.filters = builder.arranged(sub.filters, (sub.key, "on_the_fly"), pack)
    arguments.filter_step = arguments.depth * ON_THE_FLY_SCHEME.taps**2 * LANES
    arguments.input_rows = builder.constants.table(
        np.arange(tiling.slices + arguments.block) * LANES
    )
    arguments.vector_step = arguments.block * LANES
    arguments.group_step *= arguments.block
