"""Ops that move values without changing them. The batch always stays the first axis."""

from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod

import numpy as np

from cnndsl.errors import ShapeError
from cnndsl.ops.composite import Composite
from cnndsl.ops.embedding import Embedding
from cnndsl.ops.tensor import (
    BATCH,
    Array,
    Gradients,
    Input,
    Op,
    Shape,
    Tensor,
    show_shape,
    spatial_size,
)
from cnndsl.ops.window import Sliding


@dataclass(frozen=True)
class Reshape(Op):
    dims: Shape

    def shape(self, x: Shape) -> Shape:
        if prod(x) != prod(self.dims) or min(self.dims[1:], default=1) < 1:
            lost = BATCH in x and BATCH not in self.dims
            raise ShapeError(
                f"cannot reshape {show_shape(x)} to {show_shape(self.dims)}",
                "start the new shape with `ops.BATCH`" if lost else None,
            )
        return self.dims

    def evaluate(self, x: Array) -> Array:
        return x.reshape(self.dims)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [reshape(grad, out.inputs[0].shape)]


@dataclass(frozen=True)
class Transpose(Op):
    order: tuple[int, ...]

    def shape(self, x: Shape) -> Shape:
        if sorted(self.order) != list(range(len(x))) or (x[0] == BATCH and self.order[0] != 0):
            raise ShapeError(f"cannot put the axes of {show_shape(x)} in the order {self.order}")
        return tuple(x[axis] for axis in self.order)

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.order)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [transpose(grad, tuple(np.argsort(self.order).tolist()))]


@dataclass(frozen=True)
class AlongAxis(Op):
    """A negative axis counts from the end. Rules and backends only ever see it from the front."""

    axis: int

    def __call__(self, *inputs: Tensor) -> Tensor:
        shape = inputs[0].shape
        if not -len(shape) <= self.axis < len(shape):
            raise ShapeError(f"the op {self.name} has no axis {self.axis} in {show_shape(shape)}")
        return Op.__call__(replace(self, axis=self.axis % len(shape)), *inputs)


@dataclass(frozen=True)
class Concat(AlongAxis):
    def shape(self, *parts: Shape) -> Shape:
        before, after = parts[0][: self.axis], parts[0][self.axis + 1 :]
        for part in parts:
            if len(part) != len(parts[0]) or part != (*before, part[self.axis], *after):
                raise ShapeError(f"cannot join {show_shape(parts[0])} and {show_shape(part)}")
        return (*before, sum(part[self.axis] for part in parts), *after)

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        ends = accumulate(part.shape[self.axis] for part in out.inputs)
        return [
            Slice(self.axis, end - part.shape[self.axis], end)(grad)
            for part, end in zip(out.inputs, ends, strict=True)
        ]


@dataclass(frozen=True)
class Slice(AlongAxis):
    start: int
    stop: int

    def shape(self, x: Shape) -> Shape:
        if not 0 <= self.start < self.stop <= x[self.axis]:
            raise ShapeError(f"cannot take {self.start} to {self.stop} of {x[self.axis]}")
        return (*x[: self.axis], self.stop - self.start, *x[self.axis + 1 :])

    def evaluate(self, x: Array) -> Array:
        return x[*[slice(None)] * self.axis, self.start : self.stop]

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [Unslice(self.axis, self.start, out.inputs[0].shape[self.axis])(grad)]


@dataclass(frozen=True)
class Unslice(AlongAxis):
    """Place x at `start` among zeros, in an axis of `length`."""

    start: int
    length: int

    def shape(self, x: Shape) -> Shape:
        return (*x[: self.axis], self.length, *x[self.axis + 1 :])

    def evaluate(self, x: Array) -> Array:
        widths = [(0, 0)] * x.ndim
        widths[self.axis] = (self.start, self.length - self.start - x.shape[self.axis])
        return np.pad(x, widths)

    def gradient(self, out: Tensor, grad: Tensor) -> Gradients:
        return [Slice(self.axis, self.start, self.start + out.inputs[0].shape[self.axis])(grad)]


@dataclass(frozen=True)
class Flatten(Composite):
    """A feature map as a vector, channel by channel, as PyTorch and ONNX order it."""

    def shape(self, *shapes: Shape) -> Shape:
        return shapes[0][0], prod(shapes[0][1:])

    def expand(self, x: Tensor) -> Tensor:
        return reshape(transpose(x, (0, x.dims + 1, *x.spatial_axes)), self.shape(x.shape))

    def reach(self, out: Tensor, axis: int, positions: Array) -> tuple[Array, Array]:
        return np.zeros_like(positions), np.full_like(positions, out.inputs[0].size[axis] - 1)


@dataclass(frozen=True)
class PixelShuffle(Composite):
    """Spread each pixel's channels over a square of `scale` pixels a side."""

    scale: int

    def shape(self, *shapes: Shape) -> Shape:
        (x,) = shapes
        size = [length * self.scale for length in spatial_size(x)]
        return x[0], *size, x[-1] // self.scale ** len(size)

    def expand(self, x: Tensor) -> Tensor:
        shape, channel = self.shape(x.shape), x.dims + 1
        squares = reshape(x, (*x.shape[:-1], shape[-1], *[self.scale] * x.dims))
        woven = (each for axis in x.spatial_axes for each in (axis, channel + axis))
        return reshape(transpose(squares, (0, *woven, channel)), shape)

    def reach(self, out: Tensor, axis: int, positions: Array) -> tuple[Array, Array]:
        return positions // self.scale, positions // self.scale


@dataclass(frozen=True)
class ChannelShuffle(Composite):
    """Deal the channels of `groups` groups out in turn."""

    groups: int

    def expand(self, x: Tensor) -> Tensor:
        grouped = reshape(x, (*x.shape[:-1], self.groups, x.channels // self.groups))
        last = len(x.shape)
        return reshape(transpose(grouped, (*range(last - 1), last, last - 1)), x.shape)


def reshape(x: Tensor, shape: Shape) -> Tensor:
    """`shape` starts with BATCH if x's does."""
    return x if x.shape == tuple(shape) else Reshape(tuple(shape))(x)


def transpose(x: Tensor, order: tuple[int, ...]) -> Tensor:
    if isinstance(x.op, Transpose) and [x.op.order[axis] for axis in order] == sorted(order):
        return x.inputs[0]
    return Transpose(tuple(order))(x)


def is_feature_map(x: Tensor) -> bool:
    """Whether the last axis holds channels, as it does in every image.

    What is reshaped to two or four axes is a plain array, until a window slides over it.
    """
    if x.dims not in (1, 3):
        return x.is_image
    pending, seen = [x], {x}
    while pending:
        tensor = pending.pop()
        op = tensor.op
        if isinstance(op, Sliding | Embedding) or (isinstance(op, Input) and not op.plain):
            return True
        if not isinstance(op, Reshape):
            sources = {it for it in tensor.inputs if it.batched and it.dims == x.dims} - seen
            seen |= sources
            pending += sources
    return False


def flatten(x: Tensor) -> Tensor:
    """A feature map goes channel by channel, and a plain array in the order that it has."""
    return Flatten()(x) if is_feature_map(x) else reshape(x, (BATCH, prod(x.shape[1:])))


def concat(*parts: Tensor, axis: int = -1) -> Tensor:
    return Concat(axis)(*parts)
