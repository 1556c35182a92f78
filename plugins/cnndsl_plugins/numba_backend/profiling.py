"""Times a plan's steps, and the most that this machine can do, for `cnndsl bench`."""

import time
from collections.abc import Sequence
from statistics import median

import numpy as np

from cnndsl import StepTiming
from cnndsl.ops import Array, Program
from cnndsl_plugins.numba_backend.arguments.fields import layout
from cnndsl_plugins.numba_backend.arguments.images import Block
from cnndsl_plugins.numba_backend.arguments.schedule import Step
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.constants import ConstantPool
from cnndsl_plugins.numba_backend.lowering.facts import Facts
from cnndsl_plugins.numba_backend.lowering.linking import link
from cnndsl_plugins.numba_backend.machine import LANES, TILE_ROWS, TILE_VECTORS
from cnndsl_plugins.numba_backend.runtime.instance import Instance


def time_steps(
    instance: Instance, images: int, inputs: Sequence[Array], copies: int
) -> list[StepTiming]:
    """Each step's median time for the whole batch, from one chunk that is run step by step.

    The instance is of no other use afterwards.
    """
    plan, (workspace,) = instance.plan, instance.workspaces
    chunk, first_step = min(images, plan.capacity), workspace["steps"].item()
    given = [
        np.array(each, kind.dtype, order="C")
        for each, kind in zip(inputs, plan.inputs, strict=True)
    ]
    arrays = given + [np.empty(each.shape_for(chunk), each.dtype) for each in plan.outputs]
    instance.call(chunk, arrays)
    workspace["binding_count"] = 0  # the steps now point into these arrays

    def seconds(step: int, count: int = 1) -> float:
        workspace["steps"] = first_step + step * layout(Step).itemsize // 4
        workspace["step_count"] = count
        start = time.perf_counter()
        instance.call(chunk, ())
        return time.perf_counter() - start

    overhead = min(seconds(0, count=0) for _ in range(50))
    rounds: list[list[float]] = []
    while len(rounds) < 5 or (len(rounds) < 200 and sum(map(sum, rounds)) < 0.5):
        rounds.append([seconds(step) for step in range(len(plan.steps))])
    return [
        StepTiming(
            step.layers,
            step.title,
            step.fused,
            2 * step.macs * images,
            max(median(times) - overhead, 1e-8) * images / chunk / copies,
            step.title == "numpy",
        )
        for step, times in zip(plan.steps, zip(*rounds, strict=True), strict=True)
    ]


def measure_peak(threads: int) -> float:
    """FLOP/s of the microkernel, with every step of depth reading the same cache lines."""
    rows, depth, tasks = TILE_ROWS[TILE_VECTORS], 20_000, 8 * threads
    builder = Builder(Facts(), ConstantPool({}, ()), 1, threads)
    zeros = builder.constants.zeros(depth)
    block = Block(
        left=zeros,
        rows=zeros,
        count=rows,
        offsets=zeros,
        depth=depth,
        right=zeros,
        right_step=0,
        vectors=TILE_VECTORS,
        out=builder.buffer(TILE_VECTORS * LANES),
        out_rows=zeros,
        ahead=zeros,
    )
    builder.add("multiply", block, tasks)
    instance, fastest = Instance(link(builder, Program([], [])), {}), np.inf
    for _ in range(100):
        start = time.perf_counter()
        instance.run(1, ())
        fastest = min(fastest, time.perf_counter() - start)
    return 2 * tasks * rows * depth * TILE_VECTORS * LANES / fastest
