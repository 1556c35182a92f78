"""What runs in each engine's own process, so that no other's threads are spinning beside it."""

import time
import warnings
from functools import partial
from statistics import median

import numpy as np
from engines import INFERENCE, TRAINING

_ready = []


def prepare(engine, precision, case):
    """Set the engine up, and give the largest error of any of its settings."""
    warnings.simplefilter("ignore")
    _ready.clear()
    images, expected = case.samples(case.batch * max(case.steps, 1)), case.expected()
    if case.steps:
        labels = np.arange(len(images)) % expected[0].shape[-1]
        _ready.extend(TRAINING[engine](case, precision, images, labels))
        return 0
    _ready.extend(INFERENCE[engine](case, precision, images))
    expected = [each[: case.batch] for each in expected]
    return np.max([_error([run() for _ in range(3)][-1], expected, precision) for run in _ready])


def _error(outputs, expected, precision):
    """The peers give maps channels first, and other arrays as they are."""
    norm = partial(np.linalg.norm, ord=np.inf if precision == "float32" else 2)
    outputs, errors = outputs if isinstance(outputs, tuple | list) else [outputs], []
    for output, wanted in zip(outputs, expected, strict=True):
        layouts = (wanted, np.moveaxis(wanted, -1, 1))
        errors.append(min(norm(np.ravel(output[:2]) - each.ravel()) for each in layouts))
    return norm(errors) / norm([norm(each.ravel()) for each in expected])


def measure(seconds, steps):
    """The median time of the engine's fastest setting, for a batch or one of `steps`."""
    if steps:
        return min(epoch() for epoch in _ready) / steps
    medians = []
    for run in _ready:
        times, end = [], time.perf_counter() + seconds
        while not times or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        medians.append(median(times))
    return min(medians)
