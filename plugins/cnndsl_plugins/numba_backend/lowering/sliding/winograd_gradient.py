"""Lowers Winograd's filter gradient."""

from dataclasses import asdict

import numpy as np

from cnndsl_plugins.numba_backend.arguments.images import WinogradGradient
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import SubConvolution
from cnndsl_plugins.numba_backend.lowering.sliding.tiling import Tiling
from cnndsl_plugins.numba_backend.lowering.sliding.winograd import arguments_for
from cnndsl_plugins.numba_backend.lowering.sliding.winograd_filters import odd_lines
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, LANES, vectors_in

DEPTH = 64  # lanes of tiles that are summed in registers between two transforms into taps
ROWS = 24  # input channels whose products wait in the cache for that transform


def lower_winograd_gradient(builder: Builder, sub: SubConvolution, tiling: Tiling) -> View:
    """`sub.out` is the output's gradient. Each pixel of the result is one part of the sum."""
    band, scheme, table = sub.band, tiling.scheme, builder.constants.table
    kernels, per_lane, channels = sub.storage.kernels, sub.storage.per_lane, len(band.inputs)
    depth, taps = tiling.groups * channels, np.arange(scheme.taps)
    floats = band.panels * scheme.taps**scheme.axes * depth * band.width
    by_columns = band.panels % builder.threads == 0 and 2 * floats > CORE_CACHE
    parts, column_tasks = (1, builder.threads) if by_columns else (builder.threads, 1)
    if per_lane > 1:  # a patch cannot be in the lanes of two pairs
        tiling.shared = 0
    length = min(DEPTH, -(-builder.capacity * tiling.count // parts // per_lane))
    starts, patches = tiling.patches(length)

    def in_lanes(lanes: np.ndarray) -> int:
        """Where each tile starts, given where its lane does."""
        return table(np.add.outer(lanes * per_lane, np.arange(per_lane)))

    vector_step, lane = patches * LANES * per_lane, np.arange(channels)
    in_patch = lane // LANES * vector_step + lane % LANES * per_lane
    own = {
        **sub.out.storage.fields("out"),
        "depth": depth,
        "filters": builder.buffer(parts * floats),
        "filter_step": floats // band.panels,
        "column_tasks": column_tasks,
        "group_step": LANES * per_lane,
        "vector_step": vector_step,
        "input_step": odd_lines(vectors_in(channels) * patches * LANES) * per_lane,
        "output_step": odd_lines(length * band.width) * per_lane,
        "input_rows": in_lanes(starts * LANES),
        "output_rows": in_lanes(np.arange(length) * band.width),
        "channel_offsets": table(
            np.add.outer(np.arange(tiling.groups) * LANES * per_lane, in_patch)
        ),
        "transform_x": kernels.kernel(scheme.routine("input" if per_lane == 1 else "input_half")),
        "transform_y": kernels.kernel(scheme.routine("output_gradient")),
    }
    arguments = WinogradGradient(
        **asdict(arguments_for(builder, sub, tiling, length * per_lane)) | own,
        lane_offsets=table(starts * LANES * per_lane),
        row_block=ROWS,
        product_rows=table(np.arange(ROWS) * band.width),
        product_step=odd_lines(ROWS * band.width),
        tap_rows=table(taps * scheme.taps),
        tap_columns=table(taps),
        transform_taps=scheme.routine("filter_gradient"),
    )
    per_point = (arguments.input_step + arguments.output_step) // per_lane + arguments.product_step
    method = f"winograd {scheme.name}" if scheme.points > 1 else "direct"
    title = kernels.points.titled(f"{method} gradient")
    tasks, scratch = parts * column_tasks, scheme.points * per_point
    builder.add("winograd_gradient", arguments, tasks, title, sub.macs, scratch)
    return View(arguments.filters, parts, floats, floats, batched=False)
