"""Reductions and broadcasting, each the other's gradient. Reduced axes stay, with size 1."""

from dataclasses import dataclass
from math import prod

import numpy as np

from cnndsl.errors import ShapeError
from cnndsl.ops.composite import Composite
from cnndsl.ops.movement import reshape
from cnndsl.ops.tensor import Array, Gradients, Op, Shape, Tensor, constant, show_shape

# Letters from "nlc", "nhwc" or "ndhwc", or axis numbers. None is every axis.
Axes = str | int | tuple[int, ...] | None
_SPATIAL_LETTERS = {3: "l", 4: "hw", 5: "dhw"}


def axis_numbers(x: Tensor, axes: Axes) -> tuple[int, ...]:
    rank = len(x.shape)
    if axes is None:
        return tuple(range(rank))
    if isinstance(axes, int):
        return (axes % rank,)
    if isinstance(axes, str):
        letters = {"n": 0, "c": -1} | {
            letter: axis for axis, letter in enumerate(_SPATIAL_LETTERS.get(rank, ""), 1)
        }
        if not letters.keys() >= set(axes):
            raise ShapeError(f"{show_shape(x.shape)} has no axes `{axes}`", code="needs-image")
        axes = tuple(letters[letter] for letter in axes)
    return tuple(sorted({axis % rank for axis in axes}))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule, with the batch as a size like any other."""
    rank = max(map(len, shapes))
    aligned = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    sizes = [set(column) - {1} or {1} for column in zip(*aligned, strict=True)]
    if any(len(each) > 1 for each in sizes) or any(min(each) < 0 for each in sizes[1:]):
        raise ShapeError(f"cannot combine {' and '.join(map(show_shape, shapes))}")
    return tuple(each.pop() for each in sizes)


@dataclass(frozen=True)
class Reduction(Op):
    axes: tuple[int, ...]

    def shape(self, *shapes: Shape) -> Shape:
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(shapes[0]))

    def reach(self, out: Tensor, axis: int, positions: Array) -> tuple[Array, Array]:
        if axis + 1 not in self.axes or not out.inputs[0].dims:
            return positions, positions
        return np.zeros_like(positions), np.full_like(positions, out.inputs[0].size[axis] - 1)


@dataclass(frozen=True)
class Sum(Reduction):
    def evaluate(self, x: Array) -> Array:
        # NumPy adds along leading axes one row at a time, which drifts in float32.
        return np.asarray(x.sum(self.axes, np.float64, keepdims=True), x.dtype)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [broadcast(grad, out.inputs[0])]


@dataclass(frozen=True)
class Mean(Reduction, Composite):
    def expand(self, x: Tensor) -> Tensor:
        return sum(x, self.axes) * (1 / count(x, self.axes))


@dataclass(frozen=True)
class BatchSize(Op):
    """The number of samples in its input, which is known only when the Program runs."""

    def shape(self, x: Shape) -> Shape:
        return ()

    def evaluate(self, x: Array) -> Array:
        return np.asarray(len(x), x.dtype)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [None]


@dataclass(frozen=True)
class Broadcast(Op):
    """The first input, repeated to the shape of the second."""

    def shape(self, x: Shape, like: Shape) -> Shape:
        return broadcast_shapes(x, like)

    def evaluate(self, x: Array, like: Array) -> Array:
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, like.shape))

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return unbroadcast(grad, out.inputs[0]), None


def sum(x: Tensor, axes: Axes = None) -> Tensor:
    return Sum(axis_numbers(x, axes))(x)


def mean(x: Tensor, axes: Axes = None) -> Tensor:
    return Mean(axis_numbers(x, axes))(x)


def count(x: Tensor, axes: Axes = None) -> Tensor:
    """How many values a reduction over `axes` brings together."""
    fixed = prod(x.shape[axis] for axis in axis_numbers(x, axes))
    return constant(fixed) if fixed > 0 else BatchSize()(x) * -fixed


def broadcast(x: Tensor, like: Tensor) -> Tensor:
    return x if x.shape == like.shape else Broadcast()(x, like)


def unbroadcast(grad: Tensor, source: Tensor) -> Tensor:
    """Sum a gradient over the axes along which `source` was repeated."""
    aligned = (1,) * (len(grad.shape) - len(source.shape)) + source.shape
    repeated = tuple(axis for axis, size in enumerate(aligned) if size != grad.shape[axis])
    return reshape(sum(grad, repeated) if repeated else grad, source.shape)
