"""A gather's table, cut into strips that the kernel can read without fetching lane by lane.

Packing filters and transposing maps are mostly transposes: each lane of the next target vector
comes from just after that of this one. Such vectors form a strip, which is read as a line for each
lane and then transposed in registers. Any other vector is a strip of its own.
"""

from typing import NamedTuple

import numpy as np

from cnndsl.ops import Array
from cnndsl_plugins.numba_backend.machine import LANES


class Strips(NamedTuple):
    table: Array  # (strip, lane): where its line starts in the source
    starts: Array  # of each strip in `places`, and the end of the last
    places: Array  # where in the target each column of a strip goes; -1 for nowhere


def in_strips(table: Array) -> Strips:
    """For target[i] = source[table[i]]."""
    flat = table.astype(np.int32 if table.max() < 2**31 else np.int64, copy=False).ravel()
    vectors = np.pad(flat, (0, -flat.size % LANES), constant_values=-1).reshape(-1, LANES)
    # In the order of the source, so that each of its cache lines is used up while it is near.
    order = np.argsort(vectors[:, 0], kind="stable")
    vectors = vectors.take(order, axis=0)
    firsts, gaps = vectors[:, 0], np.diff(vectors[:, 0])
    is_shifted = vectors[1:] == vectors[:-1] + gaps[:, None] * (vectors[:-1] >= 0)
    goes_on = np.r_[False, (gaps > 0) & (gaps < LANES) & is_shifted.all(axis=1)]
    distances = firsts - np.maximum.accumulate(np.where(goes_on, -1, firsts))
    begins = ~goes_on | np.r_[True, np.diff(distances // LANES) != 0]
    strips = np.cumsum(begins) - 1
    columns = firsts - firsts[begins][strips]
    starts = np.r_[0, np.cumsum(columns[np.r_[begins[1:], True]] + 1)]
    places = np.full(starts[-1], -1)
    places[starts[strips] + columns] = order * LANES
    return Strips(vectors[begins], starts, places)
