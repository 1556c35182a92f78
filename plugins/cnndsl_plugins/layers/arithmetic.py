"""Plain arithmetic, for networks that spell out a function of their own."""

from math import inf
from typing import Literal

from cnndsl import Scope, layer_in, ops
from cnndsl.ops import Tensor
from cnndsl_plugins.layers.axes import Axes, tensor_axes

arithmetic = layer_in("activation")


@arithmetic
def rescale(scope: Scope, x: Tensor, /, factor: float = 1.0, *, offset: float = 0.0) -> Tensor:
    """factor * x + offset, with numbers that are fixed. `scale` learns them."""
    scaled = x if factor == 1 else x * factor
    return scaled + offset if offset else scaled


@arithmetic
def clip(
    scope: Scope, x: Tensor, /, *, low: float | None = None, high: float | None = None
) -> Tensor:
    """Hold each value between `low` and `high`. Either may be left out."""
    low, high = -inf if low is None else low, inf if high is None else high
    scope.require(low <= high, "`low` is above `high`", at="low")
    return ops.clip(x, low, high)


@arithmetic
def power(scope: Scope, x: Tensor, /, exponent: float) -> Tensor:
    """x ** exponent. `power 0.5` is the square root."""
    return x**exponent


@arithmetic
def abs_(scope: Scope, x: Tensor, /) -> Tensor:
    """The absolute value."""
    return ops.absolute(x)


@arithmetic
def exp(scope: Scope, x: Tensor, /) -> Tensor:
    """e ** x"""
    return ops.exp(x)


@arithmetic
def log(scope: Scope, x: Tensor, /) -> Tensor:
    """The natural logarithm."""
    return ops.log(x)


@arithmetic
def erf(scope: Scope, x: Tensor, /) -> Tensor:
    """Gauss's error function, from -1 to 1."""
    return ops.erf(x)


@layer_in("pooling")
def reduce(
    scope: Scope, x: Tensor, /, mode: Literal["mean", "sum", "max"], *, axis: Axes = -1
) -> Tensor:
    """Take the mean, sum or maximum over the channels, which leaves one.

    `axis` picks other axes: in an image 0 is the height and 1 the width.
    """
    reduction = {"mean": ops.mean, "sum": ops.sum, "max": ops.amax}[mode]
    return reduction(x, tensor_axes(scope, x, axis))
