"""Winograd's filters: transformed once, on each call, or as they are used."""

from functools import partial, reduce

import numpy as np

from cnndsl.ops import Array
from cnndsl_plugins.numba_backend.arguments.images import (
    FilterTransform,
    Winograd,
)
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import SubConvolution
from cnndsl_plugins.numba_backend.lowering.sliding.tiling import Tiling
from cnndsl_plugins.numba_backend.machine import LANES, LINE
from cnndsl_plugins.numba_backend.toom_cook import ON_THE_FLY_SCHEME


def apart(floats: int) -> int:
    """An odd number of cache lines, so that the points do not all fall in the same cache sets."""
    return (-(-floats // LINE) | 1) * LINE


def depth_of(sub: SubConvolution, tiling: Tiling) -> int:
    """Of the product at each point."""
    return tiling.groups * len(sub.band.inputs)


def filter_step(sub: SubConvolution, tiling: Tiling) -> int:
    return apart(depth_of(sub, tiling) * sub.band.width)


def transformed_filters(builder: Builder, sub: SubConvolution, tiling: Tiling) -> int:
    """As (panel, point, input channel, width): now if they are fixed, and else on each call."""
    floats = sub.band.panels * tiling.scheme.points * filter_step(sub, tiling)
    key, pack = (sub.key, tiling.scheme, tiling.axes[-1].tap_gap), partial(tiling.pack, sub.band)
    if not builder.constants.is_fixed(sub.filters):
        packed, points = builder.arranged(sub.filters, key, pack), builder.buffer(floats)
        step = filter_transform(builder, sub, tiling, packed, points, "filter")
        builder.add("transform_filters", step, builder.tasks(floats / 4, step.panels))
        return points

    def transform_now() -> Array:
        _, matrix, _ = tiling.scheme.matrices()
        transform = reduce(np.kron, [matrix] * tiling.scheme.axes).astype(np.float32)
        packed = pack(builder.constants.value(sub.filters))
        packed = packed.reshape(sub.band.panels, transform.shape[1], -1, sub.band.width)
        cells = builder.constants.pool.allocate(floats)
        points: Array = cells[:floats].reshape(sub.band.panels, len(transform), -1)
        points = points[..., : packed[0, 0].size].reshape(*points.shape[:2], *packed.shape[2:])
        # Many small products, since a large one would leave BLAS's threads spinning beside ours.
        with np.errstate(all="ignore"):
            np.matmul(transform, packed.swapaxes(1, 2), out=points.swapaxes(1, 2))
        return cells

    return builder.constants.keep((sub.filters, key, "transformed"), transform_now)


def filter_transform(
    builder: Builder, sub: SubConvolution, tiling: Tiling, packed: int, points: int, role: str
) -> FilterTransform:
    band, scheme = sub.band, tiling.scheme
    taps, tap_floats = np.arange(scheme.taps), depth_of(sub, tiling) * band.width
    return FilterTransform(
        image=packed,
        stride=tap_floats,
        rows=builder.constants.table(taps * scheme.taps),
        columns=builder.constants.table(taps),
        points=points,
        point_step=filter_step(sub, tiling),
        vectors=depth_of(sub, tiling) * band.panel_vectors,
        panels=band.panels,
        image_step=scheme.taps**scheme.axes * tap_floats,
        points_step=tiling.scheme.points * filter_step(sub, tiling),
        transform=scheme.routine(role),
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
