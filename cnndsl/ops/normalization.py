"""Normalisations. They differ in which values share a mean and a variance."""

from dataclasses import dataclass

import numpy as np

from cnndsl.ops.composite import Composite
from cnndsl.ops.elementwise import sqrt
from cnndsl.ops.movement import reshape
from cnndsl.ops.reduction import broadcast, count, mean, sum
from cnndsl.ops.tensor import Gradients, Tensor


def _all_but_channels(x: Tensor) -> tuple[int, ...]:
    return tuple(range(len(x.shape) - 1))


def batch_statistics(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each channel's mean and variance over the batch, and the number of values behind each."""
    axes = _all_but_channels(x)
    center = reshape(mean(x, axes), (x.channels,))
    variance = reshape(mean((x - center) ** 2, axes), (x.channels,))
    return center, variance, count(x, axes)


@dataclass(frozen=True)
class BatchNorm(Composite):
    """Normalise by statistics that are given."""

    eps: float = 1e-5

    def expand(
        self, x: Tensor, weight: Tensor, bias: Tensor, center: Tensor, variance: Tensor
    ) -> Tensor:
        return (x - center) * (weight / sqrt(variance + self.eps)) + bias


@dataclass(frozen=True)
class BatchNormTraining(Composite):
    """Normalise by the batch's own statistics."""

    eps: float = 1e-5

    def expand(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return BatchNorm(self.eps)(x, weight, bias, *batch_statistics(x)[:2])

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        # Written out, since it takes two sums over the batch where the expansion takes five.
        x, weight, _ = out.inputs
        center, variance, values = batch_statistics(x)
        spread = sqrt(variance + self.eps)
        total, moment = (
            reshape(sum(each, _all_but_channels(x)), weight.shape)
            for each in (grad, grad * (x - center))
        )
        scale = weight / spread
        slope, shift = (each * scale / -values for each in (moment / (variance + self.eps), total))
        grad_x = grad * scale + ((x - center) * slope + shift)
        return grad_x, moment / spread, total


@dataclass(frozen=True)
class LayerNorm(Composite):
    """Normalise each pixel over its channels."""

    eps: float = 1e-5

    def expand(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        centered = x - mean(x, "c")
        return centered * (mean(centered**2, "c") + self.eps) ** -0.5 * weight + bias


@dataclass(frozen=True)
class GroupNorm(Composite):
    """Normalise each sample over each group of channels."""

    groups: int
    eps: float = 1e-5

    def expand(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        centered = x - self._group_mean(x)
        return centered * (weight / sqrt(self._group_mean(centered**2) + self.eps)) + bias

    def _group_mean(self, x: Tensor) -> Tensor:
        per_channel = mean(x, x.spatial_axes) if x.dims else x
        if self.groups == x.channels:
            return per_channel
        grouped = reshape(per_channel, (x.shape[0], self.groups, x.channels // self.groups))
        return reshape(broadcast(mean(grouped, "c"), grouped), per_channel.shape)


@dataclass(frozen=True)
class LocalResponseNorm(Composite):
    """Damp each value by the energy of the `size` channels around it."""

    size: int
    alpha: float
    beta: float
    k: float

    def expand(self, x: Tensor) -> Tensor:
        channels = np.arange(x.channels)
        distance = channels[:, None] - channels + self.size // 2
        neighbours = (distance >= 0) & (distance < self.size)
        energy = (x * x) @ neighbours
        return x * (energy * (self.alpha / self.size) + self.k) ** -self.beta
