"""Layers that bend each value, so that the layers around them do not collapse into one."""

from typing import Annotated

from cnndsl import TRAINING_ONLY, Count, Scope, layer_in, ops
from cnndsl.ops import Tensor
from cnndsl_plugins.layers.axes import Axes, tensor_axes

activation = layer_in("activation")


@activation
def relu(scope: Scope, x: Tensor, /) -> Tensor:
    """max(x, 0)"""
    return ops.relu(x)


@activation
def relu6(scope: Scope, x: Tensor, /) -> Tensor:
    """min(max(x, 0), 6)"""
    return ops.clip(x, 0, 6)


@activation
def leakyrelu(scope: Scope, x: Tensor, /, slope: float = 0.01) -> Tensor:
    """x where it is positive, and slope * x elsewhere."""
    return ops.LeakyRelu(slope)(x)


@activation
def prelu(
    scope: Scope, x: Tensor, /, n: Count = 1, *, initial: Annotated[float, TRAINING_ONLY] = 0.25
) -> Tensor:
    """A `leakyrelu` that learns its slope: one in all, or with `n` one for each channel."""
    scope.require(n in (1, x.channels), f"`n` must be 1 or the {x.channels} channels", at="n")
    return ops.PRelu()(x, scope.weight("weight", (n,), initial))


@activation
def elu(scope: Scope, x: Tensor, /, alpha: float = 1.0) -> Tensor:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    return ops.Elu(alpha)(x)


@activation
def gelu(scope: Scope, x: Tensor, /, *, approximate: bool = False) -> Tensor:
    """x times the normal distribution's probability below x; `approximate` is the tanh form."""
    return ops.Gelu(approximate)(x)


@activation
def silu(scope: Scope, x: Tensor, /) -> Tensor:
    """x * sigmoid(x), also called swish."""
    return ops.Silu()(x)


@activation
def hardswish(scope: Scope, x: Tensor, /) -> Tensor:
    """x * hardsigmoid(x)"""
    return ops.HardSwish()(x)


@activation
def hardsigmoid(scope: Scope, x: Tensor, /, *, slope: float = 1 / 6, offset: float = 0.5) -> Tensor:
    """slope * x + offset, held between 0 and 1."""
    return ops.HardSigmoid(slope, offset)(x)


@activation
def sigmoid(scope: Scope, x: Tensor, /) -> Tensor:
    """1 / (1 + exp(-x))"""
    return ops.sigmoid(x)


@activation
def tanh(scope: Scope, x: Tensor, /) -> Tensor:
    """The hyperbolic tangent, from -1 to 1."""
    return ops.tanh(x)


@activation
def softplus(scope: Scope, x: Tensor, /) -> Tensor:
    """log(1 + exp(x)), a smooth `relu`."""
    return ops.Softplus()(x)


@activation
def mish(scope: Scope, x: Tensor, /) -> Tensor:
    """x * tanh(softplus(x))"""
    return ops.Mish()(x)


@activation
def quantize(
    scope: Scope,
    x: Tensor,
    /,
    *,
    scale: Annotated[float, TRAINING_ONLY] = 0.05,
    zero: Annotated[int, TRAINING_ONLY] = 128,
) -> Tensor:
    """The nearest (code - zero) * scale for a code from 0 to 255, as in an imported int8 model.

    `scale` and `zero` are stored with the weights.
    """
    scope.require(scale > 0, "`scale` must be above 0", at="scale")
    scope.require(0 <= zero <= 255, "`zero` must be from 0 to 255", at="zero")
    grid = (("scale", scale), ("zero", zero))
    return ops.Quantize()(x, *(scope.weight(name, (1,), it, trainable=False) for name, it in grid))


@activation
def softmax(scope: Scope, x: Tensor, /, *, axis: Axes = -1) -> Tensor:
    """Turn the channels into probabilities that add up to 1.

    `axis` picks other axes: in an image 0 is the height and 1 the width.
    """
    return ops.softmax(x, tensor_axes(scope, x, axis))


@activation
def logsoftmax(scope: Scope, x: Tensor, /, *, axis: Axes = -1) -> Tensor:
    """The logarithm of `softmax`."""
    return ops.log_softmax(x, tensor_axes(scope, x, axis))
