"""Elementwise arithmetic, with NumPy's broadcasting."""

from collections.abc import Hashable
from dataclasses import dataclass
from math import inf, prod
from typing import Any

import numpy as np

from cnndsl.importing.operators.views import View, merged
from cnndsl.importing.stages import LARGEST, Unsupported, require
from cnndsl.ops import Array, Shape

_NAMED_CLIPS: dict[object, str] = {(None, None): "id", (0, None): "relu", (0, 6): "relu6"}
# For each layer with a learned array: the array's name, and its name in `rescale`.
_CONSTANTS = {"scale": ("weight", "factor"), "shift": ("bias", "offset")}


@dataclass(frozen=True)
class Constant:
    """A tensor that does not depend on the input."""

    array: Array
    origin: Hashable = None  # what the source calls it; None if it is not learned

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def is_number(self) -> bool:
        return self.origin is None and bool(self.array.min() == self.array.max())


Operand = View | Constant | float


def number(operand: Any, what: str) -> float:
    if isinstance(operand, Constant) and operand.is_number:
        return float(operand.array.flat[0])
    require(isinstance(operand, int | float), f"its {what} must be one fixed number")
    return float(operand)


def stretched(x: View, shape: Shape) -> View:
    x = x.with_rank(len(shape))
    if x.shape == shape:
        return x
    layout = x.layout([axis for axis, size in enumerate(shape) if size > 1])
    return x.applied("stretch", layout, shape=[shape[axis] for axis in layout])


def with_constant(kind: str, x: View, constant: Constant | float) -> View:
    """`scale` or `shift`, or `rescale` for one number that is not learned."""
    weight, name = _CONSTANTS[kind]
    if not isinstance(constant, Constant):
        neutral = constant == (kind == "scale")
        return x if neutral else x.pointwise("rescale", **{name: float(constant)})
    values = constant.array
    x = stretched(x, np.broadcast_shapes(x.shape, values.shape))
    if constant.is_number:
        return x.pointwise("rescale", **{name: float(values.flat[0])})
    values, layout = values.reshape((1,) * (x.rank - values.ndim) + values.shape), x.layout()
    others = [axis for axis in range(x.rank) if axis not in layout]
    values = values.transpose(*others, *layout)[(0,) * len(others)].astype(np.float32)
    per_channel = values.size == values.shape[-1] == x.shape[layout[-1]]
    shape: dict[str, Any] = {} if per_channel else {"shape": list(values.shape)}
    weights = {weight: values.ravel() if per_channel else values}
    return x.applied(kind, layout, weights=weights, origin=constant.origin, **shape)


def broadcast(kind: str, *parts: View) -> View:
    """A merge such as `add`."""
    if len({(each.stage.shape, each.axes) for each in parts}) == 1:  # they pair up as stored
        return parts[0].pointwise(kind, *(each.stage for each in parts[1:]))
    shape = np.broadcast_shapes(*(each.shape for each in parts))
    alike = [each.with_rank(len(shape)) for each in parts]
    largest = max(alike, key=lambda each: prod(each.shape))
    return merged(kind, alike, largest.layout([a for a, size in enumerate(shape) if size > 1]))


def combined(kind: str, *operands: Operand) -> View:
    """`add`, `mul`, `maximum` or `minimum` of any number of views and constants."""
    if not (views := [each for each in operands if isinstance(each, View)]):
        raise Unsupported("it combines two constants")
    y = broadcast(kind, *views) if views[1:] else views[0]
    for each in (each for each in operands if not isinstance(each, View)):
        if kind in ("add", "mul"):
            y = with_constant("shift" if kind == "add" else "scale", y, each)
        else:
            y = stretched(y, np.broadcast_shapes(y.shape, getattr(each, "shape", ())))
            y = clipped(y, each, None) if kind == "maximum" else clipped(y, None, each)
    return y


def times(operand: Operand, factor: float) -> Operand:
    if isinstance(operand, View):
        return with_constant("scale", operand, factor)
    if isinstance(operand, Constant):
        return Constant(np.asarray(operand.array * float(factor)), operand.origin)
    return operand * factor


def difference(first: Operand, second: Operand) -> View:
    if isinstance(first, View) and isinstance(second, View):
        return broadcast("sub", first, second)
    return combined("add", first, times(second, -1))


def quotient(first: Operand, second: Operand) -> View:
    if isinstance(second, Constant):
        # In float64, so that dividing by a number and then undoing that loses nothing.
        inverse = np.asarray(1 / second.array.astype(np.float64))
        return combined("mul", first, Constant(inverse, second.origin))
    if not isinstance(second, View):
        require(second, "it divides by 0")
        return combined("mul", first, 1 / second)
    if isinstance(first, View):
        return broadcast("div", first, second)
    return combined("mul", second.pointwise("power", exponent=-1.0), first)


def clipped(x: View, low: Any = None, high: Any = None) -> View:
    high = inf if high is None else number(high, "maximum")
    low = -inf if low is None else min(number(low, "minimum"), high)
    require(low <= LARGEST and high >= -LARGEST, "its bounds are not finite")
    bounds = (low if low > -LARGEST else None, high if high < LARGEST else None)
    named = _NAMED_CLIPS.get(bounds)
    return x.pointwise(named) if named else x.pointwise("clip", low=bounds[0], high=bounds[1])


def sharpened(kind: str, x: View, factor: float) -> View:
    """The activation f(factor * x) / factor."""
    require(factor > 0, "its `alpha` or `beta` must be above 0")
    return with_constant("scale", with_constant("scale", x, factor).pointwise(kind), 1 / factor)
