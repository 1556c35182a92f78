"""Convolution and its two gradients. Filters are (out, in / groups, size…), as in PyTorch."""

from dataclasses import dataclass
from math import prod

import numpy as np

from cnndsl.errors import ShapeError
from cnndsl.ops.tensor import Array, Gradients, Op, Shape, Sides, Tensor, show_shape, spatial_size
from cnndsl.ops.window import Sliding, Window


def _by_group(array: Array, window: Window, groups: int) -> Array:
    """(N, size…, C, …) as one matrix per group, with a row per pixel."""
    return array.reshape(prod(array.shape[: 1 + len(window)]), groups, -1).transpose(1, 0, 2)


@dataclass(frozen=True)
class Conv(Sliding):
    """At each position, multiply the window by each filter and add up the products."""

    groups: int = 1

    def shape(self, x: Shape, filters: Shape) -> Shape:
        size = self.window.output(spatial_size(x))
        if filters[1:] != (x[-1] / self.groups, *self.window.size) or filters[0] % self.groups:
            raise ShapeError(f"filters of {show_shape(filters)} do not fit {show_shape(x)}")
        return (x[0], *size, filters[0])

    def evaluate(self, x: Array, filters: Array) -> Array:
        patches = self.window.patches(x)
        matrices = filters.reshape(self.groups, len(filters) // self.groups, -1)
        sums: Array = _by_group(patches, self.window, self.groups) @ matrices.mT
        return sums.transpose(1, 0, 2).reshape(*patches.shape[: x.ndim - 1], len(filters))

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        x, filters = out.inputs
        return (
            ConvTranspose(self.window, self.groups, x.size)(grad, filters),
            ConvFilterGradient(self.window, self.groups)(x, grad),
        )

    def macs(self, out: Tensor) -> int:
        return prod(out.size) * prod(out.inputs[1].shape)

    def scratch(self, out: Tensor) -> int:
        return self.window.scratch(out.inputs[0].shape, copies=1)


@dataclass(frozen=True)
class ConvTranspose(Sliding):
    """Each pixel stamps the filters onto a map of `size`. It is also Conv's input gradient."""

    groups: int
    size: Sides

    def shape(self, x: Shape, filters: Shape) -> Shape:
        if self.window.output(self.size) != spatial_size(x) or filters[0] != x[-1]:
            raise ShapeError(f"filters of {show_shape(filters)} do not fit {show_shape(x)}")
        return (x[0], *self.size, filters[1] * self.groups)

    def evaluate(self, x: Array, filters: Array) -> Array:
        matrices = filters.reshape(self.groups, len(filters) // self.groups, -1)
        stamps = (_by_group(x, self.window, self.groups) @ matrices).transpose(1, 0, 2)
        patches = stamps.reshape(*x.shape[:-1], -1, *self.window.size)
        return self.window.sum_patches(patches, self.size)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        x, filters = out.inputs
        return (
            Conv(self.window, self.groups)(grad, filters),
            ConvFilterGradient(self.window, self.groups)(grad, x),
        )

    def macs(self, out: Tensor) -> int:
        return prod(out.inputs[0].size) * prod(out.inputs[1].shape)

    def scratch(self, out: Tensor) -> int:
        return self.window.scratch(out.shape, copies=1)

    def reach(self, out: Tensor, axis: int, positions: Array) -> tuple[Array, Array]:
        slide = self.window[axis]
        if slide.dilation == 1:  # a table of every tap is slow for a long window
            ends = positions + slide.before
            first, last = (ends - slide.size) // slide.stride + 1, ends // slide.stride
            return np.minimum(first, last), last
        starts = positions[:, None] + slide.before - np.arange(slide.size) * slide.dilation
        sources = np.ma.masked_where(starts % slide.stride != 0, starts // slide.stride)
        # A position that no tap lands on reads nothing; it is given its nearest pixel.
        nearest = starts[:, 0] // slide.stride
        return sources.min(axis=1).filled(nearest), sources.max(axis=1).filled(nearest)

    def formula(self, out: Tensor, axis: int) -> str:
        return self.window[axis].transposed_formula(out.inputs[0].size[axis], self.size[axis])


@dataclass(frozen=True)
class ConvFilterGradient(Op):
    """The sum of every window of x, each weighted by the gradient of the output that it gave."""

    window: Window
    groups: int

    def shape(self, x: Shape, grad: Shape) -> Shape:
        return (grad[-1], x[-1] // self.groups, *self.window.size)

    def evaluate(self, x: Array, grad: Array) -> Array:
        patches = _by_group(self.window.patches(x), self.window, self.groups)
        sums: Array = _by_group(grad, self.window, self.groups).mT @ patches
        return sums.reshape(self.shape(x.shape, grad.shape))

    def macs(self, out: Tensor) -> int:
        return prod(out.inputs[1].size) * prod(out.shape)

    def scratch(self, out: Tensor) -> int:
        return self.window.scratch(out.inputs[0].shape, copies=1)
