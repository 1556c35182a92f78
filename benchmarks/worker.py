"""What runs in each engine's own process, so that no other's threads are spinning beside it."""

import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
from engines import INFERENCE, TRAINING

import cnndsl

_ready = []


@dataclass(frozen=True)
class Case:
    name: str
    source: Path
    weights: Path  # plain arrays, which any version of cnndsl takes
    onnx: Path
    shape: tuple[int, ...]
    classes: int
    batch: int
    steps: int = 0  # in an epoch, for a training case

    def model(self, **options):
        return cnndsl.load(
            self.source, dict(np.load(self.weights)), input_shape=self.shape, **options
        )

    def data(self):
        random = np.random.default_rng(0)
        count = self.batch * max(self.steps, 1)
        samples = random.standard_normal((count, *self.shape), np.float32)
        return samples, np.arange(count) % self.classes


def prepare(engine, case):
    """Set the engine up, and give each setting's output for checking."""
    warnings.simplefilter("ignore")
    _ready.clear()
    images, labels = case.data()
    settings = (
        TRAINING[engine](case, images, labels) if case.steps else INFERENCE[engine](case, images)
    )
    _ready.extend(run for _, run in settings)
    if case.steps:
        return []
    outputs = [[run() for _ in range(3)][-1] for run in _ready]
    return [np.array(each[0] if isinstance(each, tuple) else each) for each in outputs]


def measure(seconds):
    """The median time of the engine's fastest setting."""
    medians = []
    for run in _ready:
        times, end = [], time.perf_counter() + seconds
        while not times or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        medians.append(median(times))
    return min(medians)
