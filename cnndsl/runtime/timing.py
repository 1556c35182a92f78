"""Timing a network on random numbers."""

import time
from collections.abc import Sequence
from statistics import median

import numpy as np

from cnndsl.ops import Array
from cnndsl.plugging.backend import Executable
from cnndsl.runtime.runner import Runner


def prepared(runner: Runner, batch_size: int, seed: int) -> tuple[Executable, list[Array]]:
    """The compiled network, and a batch for each of its inputs."""
    executable = runner.compile(runner.trace().program(), batch=batch_size)
    random, shapes = np.random.default_rng(seed), runner.input_shapes.values()
    return executable, [random.standard_normal((batch_size, *it), np.float32) for it in shapes]


def median_seconds(executable: Executable, batches: Sequence[Array]) -> float:
    executable(*batches)  # plans, and packs the weights
    times: list[float] = []
    end = time.perf_counter() + 0.5
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        executable(*batches)
        times.append(time.perf_counter() - start)
    return median(times)
