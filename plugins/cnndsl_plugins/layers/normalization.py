"""Layers that rescale values, and those that disturb them in training."""

from typing import Annotated

import numpy as np

from cnndsl import TRAINING_ONLY, Between, Count, Positive, Proportion, Scope, layer_in, limits, ops
from cnndsl.ops import Shape, Tensor, show_shape

normalization = layer_in("normalization")


def _scale_and_shift(scope: Scope, x: Tensor, learned: bool) -> tuple[Tensor, Tensor]:
    if not learned:
        scope.require(
            x.channels <= limits.FIXED_VALUES,
            f"`affine=false` takes at most {limits.FIXED_VALUES:,} channels, not {x.channels:,}",
            code="limit",
        )
        return ops.constant(np.ones(x.channels)), ops.constant(np.zeros(x.channels))
    return scope.weight("weight", (x.channels,), 1), scope.weight("bias", (x.channels,), 0)


@normalization
def batchnorm(
    scope: Scope,
    x: Tensor,
    /,
    *,
    eps: Positive = 1e-5,
    momentum: Annotated[Proportion, TRAINING_ONLY] = 0.1,
    affine: bool = True,
) -> Tensor:
    """Give each channel mean 0 and variance 1 over the batch, then a learned scale and shift.

    Outside training it uses the running averages that training kept.
    """
    weight, bias = _scale_and_shift(scope, x, affine)
    running_mean = scope.weight("running_mean", (x.channels,), 0, trainable=False)
    running_var = scope.weight("running_var", (x.channels,), 1, trainable=False)
    if not scope.training:
        return ops.BatchNorm(eps)(x, weight, bias, running_mean, running_var)

    mean, variance, count = ops.batch_statistics(x)
    unbiased = variance * (count / ops.maximum(count - 1, 1))
    scope.update("running_mean", running_mean + (mean - running_mean) * momentum)
    scope.update("running_var", running_var + (unbiased - running_var) * momentum)
    return ops.BatchNormTraining(eps)(x, weight, bias)


@normalization
def layernorm(scope: Scope, x: Tensor, /, *, eps: Positive = 1e-5, affine: bool = True) -> Tensor:
    """Normalise each pixel over its channels, then apply a learned scale and shift."""
    return ops.LayerNorm(eps)(x, *_scale_and_shift(scope, x, affine))


@normalization
def groupnorm(
    scope: Scope, x: Tensor, /, groups: Count, *, eps: Positive = 1e-5, affine: bool = True
) -> Tensor:
    """Normalise each sample over each group of channels, then apply a learned scale and shift."""
    scope.require(
        len(x.shape) <= 5, "`groupnorm` needs a feature map or a vector", code="needs-image"
    )
    scope.require(
        x.channels % groups == 0,
        f"{groups} groups do not divide {x.channels} channels",
        at="groups",
    )
    return ops.GroupNorm(groups, eps)(x, *_scale_and_shift(scope, x, affine))


@normalization
def instancenorm(
    scope: Scope, x: Tensor, /, *, eps: Positive = 1e-5, affine: bool = False
) -> Tensor:
    """Normalise each channel of each sample by itself."""
    scope.require(max(x.size) > 1, "one pixel has no variance to normalise by")
    return ops.GroupNorm(x.channels, eps)(x, *_scale_and_shift(scope, x, affine))


@normalization
def lrn(
    scope: Scope,
    x: Tensor,
    /,
    size: Count = 5,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
) -> Tensor:
    """Divide by (k + alpha * mean of the squares of `size` neighbouring channels) ** beta."""
    return ops.LocalResponseNorm(size, alpha, beta, k)(x)


def _stretching_shape(scope: Scope, x: Tensor, shape: list[int] | None) -> Shape:
    if shape is None:
        return (x.channels,)
    scope.require(
        len(shape) == len(x.shape) - 1
        and all(size in (1, full) for size, full in zip(shape, x.shape[1:], strict=True)),
        f"each size in `shape` must be 1, or as in the input's {show_shape(x.shape)}",
        at="shape",
    )
    return tuple(shape)


@normalization
def scale(
    scope: Scope,
    x: Tensor,
    /,
    initial: Annotated[float, TRAINING_ONLY] = 1.0,
    *,
    bias: bool = False,
    shape: list[int] | None = None,
) -> Tensor:
    """Multiply each channel by a learned factor, and with `bias` add a learned shift.

    `shape` gives the factors another shape, such as the input's for one factor per value.
    """
    sizes = _stretching_shape(scope, x, shape)
    y = x * scope.weight("weight", sizes, initial)
    return y + scope.weight("bias", sizes, 0) if bias else y


@normalization
def shift(scope: Scope, x: Tensor, /, *, shape: list[int] | None = None) -> Tensor:
    """Add a learned number to each channel, or a learned array of `shape`, as in `scale`."""
    return x + scope.weight("bias", _stretching_shape(scope, x, shape), 0)


@normalization
def dropout(scope: Scope, x: Tensor, /, p: Proportion = 0.5) -> Tensor:
    """In training, zero each value with probability `p` and scale up the rest."""
    scope.require(p < 1, "`dropout 1` would drop everything", at="p", help="0.5 drops half")
    if not scope.training or p == 0:
        return x
    return ops.where(scope.noise(x.shape) - p, x * (1 / (1 - p)), 0)


@layer_in("normalization", "yields")
def noise(
    scope: Scope, x: Tensor, /, std: Annotated[float, Between(0), TRAINING_ONLY] = 0.1
) -> Tensor:
    """In training, add Gaussian noise with standard deviation `std` to each value.

    After the input stage, `std` counts in standardised units.
    """
    return x + scope.noise(x.shape, normal=True) * std if scope.training and std else x
