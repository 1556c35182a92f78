"""Layers of built-in ops that no module of PyTorch's matches."""

from cnndsl import Scope, Tensor, hookimpl, layer, ops
from cnndsl_plugins.layers.convolution import conv
from cnndsl_plugins.layers.normalization import batchnorm


@layer
def centered_conv(scope: Scope, x: Tensor, /, n: int) -> Tensor:
    """A convolution whose filters have mean 0."""
    weight = scope.weight("weight", (n, x.channels, 3, 3))
    return ops.Conv(ops.Window.over(x.size, (3, 3)))(x, weight - ops.mean(weight, (1, 2, 3)))


@layer
def follower(scope: Scope, x: Tensor, /) -> Tensor:
    """Subtract a level that follows the mean of the training batches."""
    level = scope.weight("lambda", (x.channels,), 0.5, trainable=False)
    scope.weight("unused", (2,), 1)
    if not scope.training:
        return x - level
    scope.update("lambda", level * 0.5 + ops.batch_statistics(x)[0] * 0.5)
    return x * 2 - level


@layer
def conv_twice(scope: Scope, x: Tensor, /) -> Tensor:
    """One filter, at two dilations."""
    plain = conv(scope, x, (3, 3), x.channels, pad="same")
    return plain * conv(scope, x, (3, 3), x.channels, pad="same", dilation=(2, 2))


@layer
def gated_norm(scope: Scope, x: Tensor, /) -> Tensor:
    """A batchnorm, and a weight beside its own."""
    return batchnorm(scope, x, momentum=0.3) * ops.sigmoid(scope.weight("gate", (x.channels,), 0))


@hookimpl
def cnndsl_layers():
    return [centered_conv, follower, conv_twice, gated_norm]
