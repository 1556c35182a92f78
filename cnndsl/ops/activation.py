"""Activations that are spelled in simpler elementwise ops."""

from dataclasses import dataclass
from math import pi

from cnndsl.ops.composite import Composite
from cnndsl.ops.elementwise import (
    absolute,
    clip,
    erf,
    exp,
    log,
    sigmoid,
    stop_gradient,
    tanh,
    where,
)
from cnndsl.ops.pooling import amax
from cnndsl.ops.reduction import Axes, axis_numbers, sum
from cnndsl.ops.tensor import Gradients, Tensor


@dataclass(frozen=True)
class LeakyRelu(Composite):
    slope: float = 0.01

    def expand(self, x: Tensor) -> Tensor:
        return where(x, x, x * self.slope)


@dataclass(frozen=True)
class PRelu(Composite):
    def expand(self, x: Tensor, slope: Tensor) -> Tensor:
        return where(x, x, x * slope)


@dataclass(frozen=True)
class Elu(Composite):
    alpha: float = 1.0

    def expand(self, x: Tensor) -> Tensor:
        # The clip keeps exp finite on the side that is not used, and with it the gradient.
        return where(x, x, (exp(clip(x, high=1)) - 1) * self.alpha)


@dataclass(frozen=True)
class ActivationGradient(Composite):
    """Kept whole, for a backend that can share the work between a function and its slope."""

    forward: Composite

    def expand(self, x: Tensor, grad: Tensor) -> Tensor:
        (result,) = Composite.gradient(self.forward, self.forward(x), grad)
        assert result is not None
        return result


class _Smooth(Composite):
    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [ActivationGradient(self)(*out.inputs, grad)]


@dataclass(frozen=True)
class Gelu(_Smooth):
    approximate: bool = False

    def expand(self, x: Tensor) -> Tensor:
        if self.approximate:
            return x * (tanh((x + x**3 * 0.044715) * (2 / pi) ** 0.5) + 1) * 0.5
        return x * (erf(x * 0.5**0.5) + 1) * 0.5


@dataclass(frozen=True)
class Silu(_Smooth):
    def expand(self, x: Tensor) -> Tensor:
        return x * sigmoid(x)


@dataclass(frozen=True)
class HardSigmoid(Composite):
    slope: float = 1 / 6
    offset: float = 0.5

    def expand(self, x: Tensor) -> Tensor:
        return clip(x * self.slope + self.offset, 0, 1)


@dataclass(frozen=True)
class HardSwish(Composite):
    def expand(self, x: Tensor) -> Tensor:
        return x * HardSigmoid()(x)


@dataclass(frozen=True)
class Softplus(Composite):
    def expand(self, x: Tensor) -> Tensor:
        # In this form exp never overflows.
        return clip(x, 0) + log(exp(-absolute(x)) + 1)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [grad * sigmoid(out.inputs[0])]


@dataclass(frozen=True)
class Mish(Composite):
    def expand(self, x: Tensor) -> Tensor:
        return x * tanh(Softplus()(x))


def _below_largest(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Shifting changes no softmax, and keeps exp from overflowing."""
    return x - stop_gradient(amax(x, axes))


@dataclass(frozen=True)
class Softmax(Composite):
    axes: tuple[int, ...]

    def expand(self, x: Tensor) -> Tensor:
        powers = exp(_below_largest(x, self.axes))
        return powers / sum(powers, self.axes)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [out * (grad - sum(grad * out, self.axes))]


@dataclass(frozen=True)
class LogSoftmax(Composite):
    axes: tuple[int, ...]

    def expand(self, x: Tensor) -> Tensor:
        shifted = _below_largest(x, self.axes)
        return shifted - log(sum(exp(shifted), self.axes))

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [grad - exp(out) * sum(grad, self.axes)]


def softmax(x: Tensor, axes: Axes = "c") -> Tensor:
    return Softmax(axis_numbers(x, axes))(x)


def log_softmax(x: Tensor, axes: Axes = "c") -> Tensor:
    return LogSoftmax(axis_numbers(x, axes))(x)
