"""Ops on each value by itself. Operands broadcast as in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from inspect import signature
from math import inf, pi

import numpy as np

from cnndsl.errors import PluginError
from cnndsl.ops.composite import Composite
from cnndsl.ops.reduction import broadcast, broadcast_shapes, unbroadcast
from cnndsl.ops.tensor import Array, Gradients, Op, Operand, Shape, Tensor, as_tensor, constant

# Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7. NumPy has no erf.
ERF_SCALE = 0.3275911
ERF_POLYNOMIAL = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)

_signature = lru_cache(signature)


@dataclass(frozen=True)
class Elementwise(Op):
    """A function by NumPy, and its derivative: (grad, output, *inputs) → each input's gradient."""

    function: str
    compute: Callable[..., Array] = field(compare=False, repr=False)
    derivative: Callable[..., Gradients] = field(compare=False, repr=False)

    def __call__(self, *inputs: Operand) -> Tensor:
        try:  # NumPy itself would take one operand more as the place for the result.
            _signature(self.derivative).bind(None, None, *inputs)
        except TypeError:
            message = f"`{self.name}` is given the wrong number of operands: {len(inputs)}"
            raise PluginError(message) from None
        return super().__call__(*map(as_tensor, inputs))

    @property
    def name(self) -> str:
        return self.function

    def shape(self, *shapes: Shape) -> Shape:
        return broadcast_shapes(*shapes)

    def evaluate(self, *arrays: Array) -> Array:
        return np.asarray(self.compute(*arrays))

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        parts = self.derivative(grad, out, *out.inputs)
        return [
            None if part is None else unbroadcast(part, source)
            for part, source in zip(parts, out.inputs, strict=True)
        ]


def _erf(x: Array) -> Array:
    t = 1 / (1 + ERF_SCALE * np.abs(x))
    series = np.zeros_like(t)
    for coefficient in ERF_POLYNOMIAL:
        series = (series + coefficient) * t
    return np.asarray(np.copysign(1 - series * np.exp(-x * x), x))


def _where(test: Array, a: Array, b: Array) -> Array:
    return np.where(test > 0, a, b)


def _to_winner(grad: Tensor, lead: Tensor) -> Gradients:
    return where(lead, grad, 0), where(lead, 0, grad)


add = Elementwise("add", np.add, lambda g, y, a, b: (g, g))
subtract = Elementwise("subtract", np.subtract, lambda g, y, a, b: (g, -g))
multiply = Elementwise("multiply", np.multiply, lambda g, y, a, b: (g * b, g * a))
divide = Elementwise("divide", np.divide, lambda g, y, a, b: (g / b, -g * y / b))
maximum = Elementwise("maximum", np.maximum, lambda g, y, a, b: _to_winner(g, a - b))
minimum = Elementwise("minimum", np.minimum, lambda g, y, a, b: _to_winner(g, b - a))
absolute = Elementwise("absolute", np.abs, lambda g, y, x: [where(x, g, where(-x, -g, 0))])
sqrt = Elementwise("sqrt", np.sqrt, lambda g, y, x: [g / (2 * y)])
exp: Elementwise = Elementwise("exp", np.exp, lambda g, y, x: [g * y])
log = Elementwise("log", np.log, lambda g, y, x: [g / x])
tanh = Elementwise("tanh", np.tanh, lambda g, y, x: [g * (1 - y * y)])
sigmoid = Elementwise("sigmoid", lambda x: 1 / (1 + np.exp(-x)), lambda g, y, x: [g * y * (1 - y)])
erf = Elementwise("erf", _erf, lambda g, y, x: [g * exp(-x * x) * (2 / pi**0.5)])
# where(test, a, b) is `a` where test > 0, and `b` elsewhere.
where: Elementwise = Elementwise(
    "where", _where, lambda g, y, test, a, b: (None, *_to_winner(g, test))
)
stop_gradient = Elementwise("stop_gradient", np.positive, lambda g, y, x: [None])


@dataclass(frozen=True)
class Clip(Op):
    """Hold values between `low` and `high`. NaN stays NaN."""

    low: float = -inf
    high: float = inf

    def shape(self, x: Shape) -> Shape:
        if not all(isinstance(each, int | float | np.number) for each in (self.low, self.high)):
            raise PluginError(f"`clip` takes two numbers, not {self.low!r} and {self.high!r}")
        return x

    def evaluate(self, x: Array) -> Array:
        return np.clip(x, self.low, self.high)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        if self.high < inf:
            grad = where(self.high - out, grad, 0)
        if self.low > -inf:
            grad = where(out - self.low if self.low else out, grad, 0)
        return [grad]


@dataclass(frozen=True)
class Cast(Op):
    """The same values in another dtype, converted as NumPy converts them."""

    dtype: np.dtype

    def shape(self, x: Shape) -> Shape:
        return x

    def result_type(self, *dtypes: np.dtype) -> np.dtype:
        return np.dtype(self.dtype)

    def evaluate(self, x: Array) -> Array:
        return x.astype(self.dtype)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [Cast(out.inputs[0].dtype)(grad)]


@dataclass(frozen=True)
class Power(Composite):
    exponent: float

    def __post_init__(self) -> None:
        if not isinstance(self.exponent, int | float | np.number):
            raise PluginError(
                f"the exponent of `**` must be one fixed number, not {self.exponent!r:.60}",
                "for a tensor or an array `p`, and `x` above 0, write `ops.exp(ops.log(x) * p)`",
            )

    def expand(self, x: Tensor) -> Tensor:
        if self.exponent < 0:
            return 1 / x**-self.exponent
        if self.exponent == 0:
            return broadcast(constant(1), x)
        if self.exponent == 0.5:
            return sqrt(x)
        if self.exponent % 1:
            return exp(log(x) * self.exponent)
        # Whole powers by multiplying, so that negative values work.
        if self.exponent == 1:
            return x
        return x ** (self.exponent - 1) * x if self.exponent % 2 else (x * x) ** (self.exponent / 2)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        (x,) = out.inputs
        return [grad * self.exponent * x ** (self.exponent - 1) if self.exponent else None]


def clip(x: Tensor, low: float = -inf, high: float = inf) -> Tensor:
    return Clip(low, high)(x)


def relu(x: Tensor) -> Tensor:
    return clip(x, low=0)
