"""Calibration: a grid for each activation, and codes for each filter, with the least error."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from cnndsl import ops
from cnndsl.data.dataset import Dataset
from cnndsl.errors import DataError
from cnndsl.ops import Array, Tensor
from cnndsl.passes import Grid
from cnndsl.passes.precision import filter_scale, selection_groups, stored_narrow
from cnndsl.quantizing.probe import Probe
from cnndsl.weights import Quantization, Weights

_BINS = 1 << 16  # a histogram counts the upper halves of float32 values, so it needs no range
_HEADROOM = 1.5
_KEPT = np.arange(1, 97)[::-1] / 96  # the shares of the widest range that are tried, at each end

Group = frozenset[Tensor]  # activations that share a grid
Part = Group | str  # what can be kept wide: those activations, or the filters with this key


@dataclass(frozen=True)
class RoundedFilters:
    scale: Array
    values: Array
    drift: Array  # what rounding adds to each output channel on average, where a bias undoes it
    bias: dict[str, Array]  # the weight that undoes it, as it must then be


class Calibration:
    def __init__(self, probe: Probe, data: Dataset) -> None:
        self.probe, self.exact = probe, probe.runner.weights
        stored = stored_narrow(probe.program, probe.products)
        measured = stored.union(each.inputs[0] for each in probe.products)
        tensors = [each for each in probe.program.tensors if each in measured]
        counts = {each: np.zeros(_BINS, int) for each in tensors}
        means = {each: np.zeros((1, *each.shape[1:]), np.float32) for each in tensors}
        for batch in probe.run(tensors, self.exact, data):
            for tensor, values in zip(tensors, batch, strict=True):
                counts[tensor] += np.bincount(values.view(np.uint32).ravel() >> 16, None, _BINS)
                means[tensor] += values.sum(0) / len(data)
        for tensor in tensors:
            if not np.isfinite(means[tensor]).all():
                layer = probe.trace.labels[tensor]
                raise DataError(f"`{layer}` gives NaN or infinity on {data.source}")

        # A grid is stored under a layer's name, so what lies within a layer has none of its own.
        self._names = {it: name for name, it in reversed(probe.trace.activations.items())}
        places = {tensor: place for place, tensor in enumerate(tensors)}
        self.grids: dict[Group, Grid] = {}
        for group in sorted(
            selection_groups(stored), key=lambda it: min(map(places.__getitem__, it))
        ):
            if not group.isdisjoint(self._names) and group.isdisjoint(probe.program.outputs):
                self.grids[frozenset(group)] = least_error_grid(
                    np.sum([counts[it] for it in group], 0)
                )
        self.filters = {
            key: self._rounded(product, means[product.inputs[0]])
            for product, key in probe.products.items()
        }

    def _rounded(self, product: Tensor, mean_input: Array) -> RoundedFilters:
        """With bias correction (Nagel et al., 2019), which halves the error that filters make."""
        exact, consumers = self.exact[self.probe.products[product]], self.probe.consumers
        scale = filter_scale(product, exact)
        values = np.rint(exact / scale) * scale
        drift = (
            product.op.evaluate(mean_input, values - exact).reshape(-1, product.channels).mean(0)
        )
        if len(consumers[product]) == 1 == len(consumers[product.inputs[1]]):
            (after,) = consumers[product]
            is_centred = isinstance(after.op, ops.BatchNorm)
            bias = after.inputs[3 if is_centred else -1]
            is_own = bias.shape == drift.shape and len(consumers[bias]) == 1
            if (is_centred or after.op == ops.add) and is_own and isinstance(bias.op, ops.Weight):
                corrected = self.exact[bias.op.key] + (drift if is_centred else -drift)
                return RoundedFilters(scale, values, drift, {bias.op.key: corrected})
        return RoundedFilters(scale, values, 0 * drift, {})

    def weights(self, wide: Collection[Part] = ()) -> Weights:
        """Quantised, but for the `wide` parts, and for activations that no int8 product needs."""
        arrays, scales = dict(self.exact), {}
        for key in (each for each in self.filters if each not in wide):
            arrays |= {key: self.filters[key].values, **self.filters[key].bias}
            scales[key] = self.filters[key].scale
        grids = {
            it: grid for group, grid in self.grids.items() if group not in wide for it in group
        }
        products = self.probe.products.items()
        narrow = (it for it, key in products if key in scales and it.inputs[0] in grids)
        stored = stored_narrow(self.probe.program, narrow)
        named = {
            name: grids[it] for it, name in self._names.items() if it in stored and it in grids
        }
        exact = self.exact
        quantization = Quantization(named, scales)
        return Weights(arrays, exact.metadata, exact.description, exact.origin, quantization)


def least_error_grid(counts: Array) -> Grid:
    """A narrower range clips a few values, and rounds all the others more finely."""
    bins = np.flatnonzero(counts)
    values, counts = (bins << 16).astype(np.uint32).view(np.float32).astype(float), counts[bins]
    # Other samples will pass the extremes, which matters where few values were seen.
    ends = _HEADROOM * np.array([values.min(initial=0), values.max(initial=0)])
    values, counts = np.append(values, ends), np.append(counts, [0.25, 0.25])
    lows, highs = ends[:, None, None] * _KEPT[:, None]
    below, above = (each.clip(min=0) ** 2 @ counts for each in (lows - values, values - highs))
    rounding = counts[values != 0].sum() * ((highs.T - lows) / 255) ** 2 / 12
    errors = below[:, None] + above + rounding
    low, high = np.unravel_index(errors.argmin(), errors.shape)
    return Grid.over(lows.item(low), highs.item(high))
