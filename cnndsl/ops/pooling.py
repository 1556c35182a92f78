"""The largest or the average value under a sliding window, and the largest over whole axes."""

from dataclasses import dataclass
from math import prod

import numpy as np

from cnndsl.ops.elementwise import where
from cnndsl.ops.reduction import Axes, Reduction, axis_numbers, sum
from cnndsl.ops.resampling import Resampling, Taps
from cnndsl.ops.tensor import Array, Gradients, Op, Shape, Tensor, spatial_size
from cnndsl.ops.window import Slide, Sliding, Window


@dataclass(frozen=True)
class Max(Reduction):
    """The largest value over whole axes. Values that tie share its gradient."""

    def evaluate(self, x: Array) -> Array:
        return np.asarray(x.max(self.axes, keepdims=True))

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        is_largest = where(out - out.inputs[0], 0, 1)
        return [is_largest * (grad / sum(is_largest, self.axes))]


def amax(x: Tensor, axes: Axes = None) -> Tensor:
    return Max(axis_numbers(x, axes))(x)


@dataclass(frozen=True)
class Pool(Sliding):
    def shape(self, x: Shape) -> Shape:
        return (x[0], *self.window.output(spatial_size(x)), x[-1])


@dataclass(frozen=True)
class MaxPool(Pool):
    def evaluate(self, x: Array) -> Array:
        patches = self.window.patches(x, fill=-np.inf)
        return np.asarray(patches.max(tuple(range(x.ndim, patches.ndim))))

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [MaxPoolGradient(self.window)(out.inputs[0], grad)]

    def scratch(self, out: Tensor) -> int:
        return self.window.scratch(out.inputs[0].shape, copies=0)


@dataclass(frozen=True)
class MaxPoolGradient(Op):
    """Each output's gradient goes to the first pixel that holds its window's maximum."""

    window: Window

    def shape(self, x: Shape, grad: Shape) -> Shape:
        return x

    def evaluate(self, x: Array, grad: Array) -> Array:
        patches = self.window.patches(x, fill=-np.inf)
        taps = patches.reshape(*grad.shape, -1)
        # Padding never wins, though it ties with a pixel of -inf.
        is_pixel = self.window.patches(np.ones_like(x[:1, ..., :1], bool))
        leads = (taps == taps.max(axis=-1, keepdims=True)) | np.isnan(taps)
        leads &= is_pixel.reshape(1, *grad.shape[1:-1], 1, -1)
        won = np.arange(taps.shape[-1]) == leads.argmax(axis=-1, keepdims=True)
        routed = np.where(won & leads, grad[..., None], 0).reshape(patches.shape)
        return self.window.sum_patches(routed, spatial_size(x.shape))

    def scratch(self, out: Tensor) -> int:
        return self.window.scratch(out.shape, copies=2)


@dataclass(frozen=True)
class AvgPool(Pool, Resampling):
    """`count_pad` says whether padding counts in the divisor."""

    count_pad: bool = True

    def taps(self, axis: int, length: int) -> Taps:
        slide = self.window[axis]
        positions = slide.positions(np.arange(slide.output(length)))
        first, end = self._counted(slide, length)
        counted = (positions >= first) & (positions < end)
        return positions, counted / self.divisors(axis, length)[:, None]

    def divisors(self, axis: int, length: int) -> Array:
        """How many taps count, for each output along an axis."""
        slide = self.window[axis]
        starts = np.arange(slide.output(length)) * slide.stride - slide.before
        first, end = (
            (-((starts - edge) // slide.dilation)).clip(0, slide.size)  # the taps before this edge
            for edge in self._counted(slide, length)
        )
        return np.asarray(end - first).clip(min=1)

    def _counted(self, slide: Slide, length: int) -> tuple[int, int]:
        return (-slide.before, length + slide.after) if self.count_pad else (0, length)

    def scratch(self, out: Tensor) -> int:
        before = out.inputs[0].size  # the axes are pooled one after another
        taps = (
            prod(out.size[: axis + 1]) * slide.size * prod(before[axis + 1 :])
            for axis, slide in enumerate(self.window)
        )
        return 2 * out.channels * max(taps)
