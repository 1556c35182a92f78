"""What each layer gives over some data: its mean, its spread and its dead units."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from cnndsl.data.batches import Batches
from cnndsl.data.inputs import Input
from cnndsl.errors import DataError
from cnndsl.ops import Array
from cnndsl.runtime.runner import Runner

_VALUES_AT_ONCE = 1 << 23  # of all layers together


@dataclass
class Statistics:
    """Over every value of every sample. A unit is a channel, or one value of a vector."""

    has_fired: Array  # for each unit, whether it has been anything but zero
    samples: int = 0
    mean: float = 0
    variance: float = 0

    def add(self, batch: Array) -> None:
        """Moments are merged as in Chan et al. (1979), so that a large mean costs no digits."""
        self.has_fired |= batch.reshape(-1, batch.shape[-1]).any(0)
        self.samples += len(batch)
        with np.errstate(invalid="ignore"):  # an infinity gives NaN, which the table shows
            mean, variance = float(batch.mean(dtype=float)), float(batch.var(dtype=float))
        share, shift = len(batch) / self.samples, mean - self.mean
        self.mean += share * shift
        self.variance = share * variance + (1 - share) * (self.variance + share * shift**2)

    @property
    def columns(self) -> dict[str, float]:
        return {
            "mean": self.mean,
            "std": self.variance**0.5,
            "dead": float(np.mean(~self.has_fired)),
        }


def measure(runner: Runner, inputs: Sequence[Input]) -> dict[str, Statistics]:
    """By layer. Samples are fitted to the network's input, and only a few are held at a time."""
    found = {node.name: Statistics(np.zeros(node.shape[-1], bool)) for node in runner.network}
    size = max(1, _VALUES_AT_ONCE // sum(prod(node.shape) for node in runner.network))
    fittings = [each.fitting for each in runner.metadata.inputs]
    for batch in Batches(inputs, runner.input_shapes, fittings, size):
        for fault in batch.faults:
            raise fault
        runner.check_scale(batch.values, batch.sources)
        for name, values in runner.activations(*batch.values).items():
            found[name].add(values)
    if not any(each.samples for each in found.values()):
        raise DataError("there are no samples to measure the layers on")
    return found
