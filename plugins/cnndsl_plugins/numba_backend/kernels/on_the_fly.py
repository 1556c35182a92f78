"""Winograd's products for maps of a few tiles, from filters that are transformed in registers.

Transformed filters are four times as large as plain ones. With so few tiles to share them among,
fetching them from memory takes longer than working them out again.
"""

from itertools import product
from typing import Any

import numpy as np

from cnndsl_plugins.numba_backend.arguments.images import ON_THE_FLY_TILES, OnTheFlyBlock
from cnndsl_plugins.numba_backend.kernels.microkernel import accumulate
from cnndsl_plugins.numba_backend.kernels.tracing import INT, Variable, choose, kernel, loop, traced
from cnndsl_plugins.numba_backend.kernels.transforms import times, weighted_sum
from cnndsl_plugins.numba_backend.kernels.vector import Pointer, ceil_divide, load, prefetch, store
from cnndsl_plugins.numba_backend.machine import LANES, LINE
from cnndsl_plugins.numba_backend.toom_cook import ON_THE_FLY_SCHEME

SIDE, TAPS = ON_THE_FLY_SCHEME.side, ON_THE_FLY_SCHEME.taps
_, G, _ = ON_THE_FLY_SCHEME.matrices()
FILTER = TAPS * TAPS * LANES  # floats for one input channel
# Each row of G is scaled to start with 1, which saves multiplying; the sums are scaled back.
SCALES = np.array([row[np.flatnonzero(row)[0]] for row in G])
MATRIX = G / SCALES[:, None]


def _row_of_points(
    block: OnTheFlyBlock, i: int, first_tile: Any, ahead: Any, ahead_step: Any
) -> None:
    sums = [[[Variable(0)] for _ in range(ON_THE_FLY_TILES)] for _ in range(SIDE)]
    depth, inputs, filters = block.depth, block.inputs, Pointer(block.filters)
    point_step, vector_step = block.input_step, block.vector_step
    for vector in loop(ceil_divide(depth, LANES)):
        start = inputs + first_tile * LANES + vector * vector_step
        points = [Pointer(start + (i * SIDE + j) * point_step) for j in range(SIDE)]
        left = depth - vector * LANES
        for lane in loop(choose(left < LANES, left, LANES)):
            k = vector * LANES + lane
            for line in range(2):
                prefetch(Pointer(ahead) + k * ahead_step + line * LINE, level=2)
            taps = [
                [load(filters + k * FILTER + (a * TAPS + b) * LANES) for a in range(TAPS)]
                for b in range(TAPS)
            ]
            weights = times(MATRIX, [weighted_sum(MATRIX[i], column) for column in taps])
            for point, weight, totals in zip(points, weights, sums, strict=True):
                accumulate(
                    totals,
                    [point + lane + tile * LANES for tile in range(ON_THE_FLY_TILES)],
                    [weight],
                )
    out, out_step, width = block.out, block.output_step, block.width
    for j, tile in product(range(SIDE), range(ON_THE_FLY_TILES)):
        place = out + (i * SIDE + j) * out_step + (first_tile + tile) * width
        store(place, sums[j][tile][0].value * float(SCALES[i] * SCALES[j]))


@traced
def _all_points(block: OnTheFlyBlock) -> None:
    groups = ceil_divide(block.count, ON_THE_FLY_TILES)
    # The next vector's filters follow these, and each pass fetches its share of them.
    ahead = Variable(block.filters + block.depth * FILTER, INT)
    ahead_step = ceil_divide(FILTER, groups * SIDE)
    for i in range(SIDE):
        for group in loop(groups):
            _row_of_points(block, i, group * ON_THE_FLY_TILES, ahead.value, ahead_step)
            ahead.value += ahead_step * block.depth


@kernel
def multiply_on_the_fly(
    block: OnTheFlyBlock, _task: int, _tasks: int, _images: int, _scratch: int
) -> None:
    _all_points(block)
