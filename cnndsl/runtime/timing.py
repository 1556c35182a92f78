"""Timing a network on random numbers."""

import time
from collections.abc import Sequence
from statistics import median

import numpy as np

from cnndsl.ops import Array, index_inputs
from cnndsl.plugging.backend import Executable
from cnndsl.runtime.runner import Runner


def prepared(runner: Runner, batch_size: int, seed: int) -> tuple[Executable, list[Array]]:
    """The compiled network, and a batch for each of its inputs."""
    program, random = runner.trace().program(), np.random.default_rng(seed)
    executable, counts = runner.compile(program, batch=batch_size), index_inputs(program)
    shapes = {each: (batch_size, *each.shape[1:]) for each in program.inputs}
    return executable, [
        random.integers(counts[each], size=shape).astype(np.float32)
        if each in counts
        else random.standard_normal(shape, np.float32)
        for each, shape in shapes.items()
    ]


def call_times(executable: Executable, batches: Sequence[Array]) -> list[float]:
    executable(*batches)  # plans, and packs the weights
    times: list[float] = []
    end = time.perf_counter() + 0.5
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        executable(*batches)
        times.append(time.perf_counter() - start)
    return times


def median_seconds(executable: Executable, batches: Sequence[Array]) -> float:
    return median(call_times(executable, batches))
