"""Mixed precision: the parts that add the most error for what they save are kept in float32."""

from bisect import bisect_left
from collections import Counter
from functools import reduce
from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.data.dataset import Dataset
from cnndsl.ops import Array, Tensor
from cnndsl.passes.precision import is_selection
from cnndsl.quantizing.calibration import Calibration, Part
from cnndsl.quantizing.probe import LogitError
from cnndsl.weights import Weights


def within_tolerance(calibration: Calibration, data: Dataset, tolerance: float) -> Weights:
    """Estimates choose the next parts to widen, and a run of the result says when to stop."""
    probe = calibration.probe
    exact = list(probe.run(probe.logits, calibration.exact, data))

    def error_of(weights: Weights) -> LogitError:
        error = LogitError(probe.logits)
        for pair in zip(exact, probe.run(probe.logits, weights, data), strict=True):
            error.add(*pair)
        return error

    error = error_of(weights := calibration.weights())
    if error.share <= tolerance:
        return weights
    harms, costs = _sensitivities(calibration, data, error.variations), _costs(calibration)
    parts = sorted(harms, key=lambda each: -harms[each] / costs[each])
    left = np.cumsum([harms[each] for each in reversed(parts)])[::-1]  # once those before are wide
    too_few = count = 0
    while not error.share <= tolerance and count < len(parts):
        allowed = left[count] * (tolerance / error.share) ** 2
        too_few, count = count, max(count + 1, int((left > allowed).sum()))
        error = error_of(calibration.weights(parts[:count]))

    def is_enough(count: int) -> bool:
        return error_of(calibration.weights(parts[:count])).share <= tolerance

    fewest = bisect_left(range(count), True, too_few + 1, key=is_enough)
    return calibration.weights(parts[:fewest])


def _sensitivities(calibration: Calibration, data: Dataset, variations: Array) -> dict[Part, float]:
    """The squared logit error that each part would cause alone, all from one backward pass.

    Project the logits on random signs. To first order, rounding a tensor moves that projection by
    its gradient times the rounding error, and the mean square of that is the logits' squared error.
    """
    probe = calibration.probe
    errors: dict[Part, dict[Tensor, Tensor]] = {
        group: {it: grid(it) - it for it in group if not is_selection(it)}
        for group, grid in calibration.grids.items()
    }
    for product, key in probe.products.items():
        rounded = calibration.filters[key]
        change = ops.constant(rounded.values - calibration.exact[key])
        errors.setdefault(key, {})[product] = product.op(product.inputs[0], change) - rounded.drift

    signs = [ops.Input(f"signs{at}", each.shape)() for at, each in enumerate(probe.logits)]
    terms = zip(probe.logits, signs, variations**-0.5, strict=True)
    projection = reduce(ops.add, (ops.sum(y * sign * unit) for y, sign, unit in terms))
    sources = [tensor for each in errors.values() for tensor in each]
    seed = ops.constant(np.ones(projection.shape))
    grads = dict(zip(sources, ops.backpropagate(projection, seed, sources), strict=True))
    moves = [
        (part, ops.sum(grad * error, tuple(range(1, len(error.shape)))))
        for part, each in errors.items()
        for tensor, error in each.items()
        if (grad := grads[tensor]) is not None
    ]
    harms = dict.fromkeys(errors, 0.0)
    for batch in probe.run([move for _, move in moves], calibration.exact, data, signs):
        for (part, _), moved in zip(moves, batch, strict=True):
            harms[part] += float(np.square(moved, dtype=float).sum())
    return harms


def _costs(calibration: Calibration) -> dict[Part, float]:
    """What keeping each part wide gives up, in shares of the layers, the work and the weights."""
    products = calibration.probe.products
    work = {each: each.op.macs(each) for each in products}
    sizes = Counter({key: prod(each.inputs[1].shape) for each, key in products.items()})
    groups = {tensor: group for group in calibration.grids for tensor in group}
    parts: list[Part] = [*calibration.grids, *sizes]
    costs = dict.fromkeys(parts, 1 / len(products))
    all_work, all_sizes = sum(work.values()), sizes.total()
    for product, key in products.items():
        share = work[product] / all_work
        costs[key] += share + sizes[key] / all_sizes
        if product.inputs[0] in groups:
            costs[groups[product.inputs[0]]] += share
    return costs
