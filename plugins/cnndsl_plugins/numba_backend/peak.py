"""Measures the most multiply-adds that this machine can do, for `cnndsl bench` to compare with."""

import time

import numpy as np

from cnndsl_plugins.numba_backend import memory
from cnndsl_plugins.numba_backend.arguments.images import Block
from cnndsl_plugins.numba_backend.arguments.schedule import Step
from cnndsl_plugins.numba_backend.machine import LANES, TILE_ROWS, TILE_VECTORS
from cnndsl_plugins.numba_backend.runtime.linking import Linker
from cnndsl_plugins.numba_backend.runtime.thread_pool import SLOT, ThreadPool, native


def measure_peak(team: ThreadPool) -> float:
    """FLOP/s of the register tile, with every step reading the same cache lines."""
    rows, depth, tasks = TILE_ROWS[TILE_VECTORS], 20_000, 8 * team.threads
    zeros, out = memory.allocate(depth), memory.allocate(TILE_VECTORS * LANES)
    at = memory.address_of(zeros)
    block = Block(
        left=at,
        rows=at,
        count=rows,
        offsets=at,
        depth=depth,
        right=at,
        right_step=0,
        vectors=TILE_VECTORS,
        out=memory.address_of(out),
        out_rows=at,
        ahead=at,
    )
    linker = Linker(memory.Pool())
    step = 4 * linker.write([Step(kernel="multiply", arguments=[block], tasks=tasks)])
    fastest = np.inf
    with team.in_use:
        for _ in range(100):
            team.wake()
            start = time.perf_counter()
            native("share_out")(SLOT, SLOT, step, team.board, 1, 0, 0)
            fastest = min(fastest, time.perf_counter() - start)
    return 2 * tasks * rows * depth * TILE_VECTORS * LANES / fastest
