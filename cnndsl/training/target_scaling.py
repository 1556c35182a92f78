"""Lets an output's last layer reach targets that lie far from -1 to 1, such as grey levels."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.errors import DataError
from cnndsl.network.network import Network, Node
from cnndsl.ops import Array
from cnndsl.plugging.output import Output

_REARRANGING = (ops.Input, ops.Reshape, ops.Flatten, ops.Transpose)
# Doubling the input of one of these doubles its output.
_KEEPING_SCALE = (
    *(*_REARRANGING, ops.LeakyRelu, ops.Resize, ops.Interpolate, ops.PixelShuffle, ops.Slice),
    *(ops.AdaptiveAvgPool, ops.AvgPool, ops.Mean),
)


@dataclass(frozen=True)
class Scale:
    """The optimiser sees the errors, and the weights of the `head`, in multiples of `units`.

    Otherwise targets such as prices would take it thousands of steps to reach. There is one unit
    for all, or one for each value in a list.
    """

    units: tuple[float, ...] = (1,)
    head: tuple[str, ...] = ()

    def for_weight(self, rank: int) -> Any:
        """One number, or an array that gives each output's row of a weight its own."""
        units = self.units
        return units[0] if len(units) == 1 else np.reshape(units, (-1, *[1] * (rank - 1)))


def suited_scale(
    network: Network, output: Output, targets: Array, weights: dict[str, Array], new: Container[str]
) -> Scale:
    """If the last layer is among the `new` ones, its `weights` are changed to start in scale."""
    low, high = output.bounds
    if targets.min() < low - 1e-3 or targets.max() > high + 1e-3:
        raise DataError(
            f"the targets go from {targets.min():g} to {targets.max():g}, but {output.title} ends "
            f"in `{output.ending}`, which gives {low} to {high}",
            f"scale the targets, or remove the `{output.ending}`",
        )
    last = network.nodes[output.name]
    while len(last.inputs) == 1 and all(map(_keeps_scale, last.program.tensors)):
        last = network.nodes[last.inputs[0]]
    product = _only_product(last)
    if product is None or sum(node.owner == last.owner for node in network) > 1:
        return Scale()
    # Each value in a list may be another quantity, such as a price and a weight.
    apart = isinstance(product, ops.Linear) and last.shape == output.shape == last.shape[-1:]
    columns = targets.reshape(-1, targets.shape[-1] if apart else 1)
    centers, spreads = columns.mean(0, np.float64), columns.std(0, np.float64)
    if not spreads.any() or (abs(centers).max() <= 2 and 0.02 <= spreads.max() <= 2):
        return Scale()
    units = np.where(spreads > 0, spreads, spreads[spreads > 0].min())
    scale = Scale(tuple(units.tolist()), tuple(weight.key for weight in last.weights))
    for name in scale.head if last.name in new else ():
        rank = weights[name].ndim
        weights[name] = weights[name] * scale.for_weight(rank) + (centers if rank == 1 else 0)
    return scale


def _keeps_scale(tensor: ops.Tensor) -> bool:
    return isinstance(tensor.op, _KEEPING_SCALE) or tensor.op == ops.Clip(low=0)


def _only_product(node: Node) -> ops.Op | None:
    """The op of a layer that multiplies by one weight, and at most adds a bias."""
    plain = (*_REARRANGING, ops.Weight)
    others = [it.op for it in node.program.tensors if not isinstance(it.op, plain)]
    is_linear = others and isinstance(others[0], ops.PRODUCTS) and others[1:] in ([], [ops.add])
    return others[0] if is_linear and len(node.weights) == len(others) else None
