"""Rewrites that leave the planner fewer kinds of op to know, and less work to do."""

from collections.abc import Callable
from math import prod

from cnndsl import ops
from cnndsl.ops import Tensor, Window
from cnndsl.passes import Pattern, Rule, multiply_add
from cnndsl_plugins.numba_backend.passes.fused_ops import (
    OTHER_DTYPES_STAY,
    WHOLE_ACTIVATIONS,
    Convolution,
    FilterGradient,
    ImageCount,
    OneAxis,
    Repeated,
    size_of,
)

CHANNELS_FIRST, CHANNELS_LAST = ops.Transpose((0, 3, 1, 2)), ops.Transpose((0, 2, 3, 1))


def _spelled_out(tensor: Tensor) -> Tensor:
    assert isinstance(tensor.op, ops.Composite)
    return tensor.op.expand(*tensor.inputs)


def _if_it_changes_nothing(tensor: Tensor) -> Tensor | None:
    return tensor.inputs[0] if tensor.shape == tensor.inputs[0].shape else None


def _axis_by_axis(tensor: Tensor) -> Tensor | None:
    """One long sum would round too much."""
    op = tensor.op
    if isinstance(op, ops.AvgPool) and min(op.window.size) > 1 and prod(op.window.size) > 256:
        return OneAxis(op, 1)(OneAxis(op, 0)(*tensor.inputs))
    return None


def _on_batches(pattern: Pattern, result: Callable[[Tensor], Tensor | None]) -> Rule:
    return Rule(pattern, lambda tensor: result(tensor) if tensor.inputs[0].batched else None)


def _as_convolution(tensor: Tensor) -> Tensor | None:
    op, x, other = tensor.op, tensor.inputs[0], tensor.inputs[-1]
    if isinstance(op, ops.Conv):
        return _convolution(tensor, op.window, op.groups, x, other)
    if isinstance(op, ops.ConvTranspose):
        count, depth, *size = other.shape
        by_group = ops.reshape(other, (op.groups, count // op.groups, depth, *size))
        swapped = ops.transpose(by_group, (0, 2, 1, 3, 4))
        filters = ops.reshape(swapped, (tensor.channels, count // op.groups, *size))
        return _convolution(tensor, op.window, op.groups, x, filters, transposed=True)
    if isinstance(op, ops.ConvFilterGradient):
        return FilterGradient(tensor.shape, op.window, op.groups)(x, other)

    if isinstance(op, ops.Linear | ops.LinearWeightGradient):
        # Flattening costs nothing if the window is made to cover the image.
        image = _flattened_image(x)
        window = Window.over(image.size, image.size) if image else Window.over((1, 1), (1, 1))
        x = image or x
        if isinstance(op, ops.LinearWeightGradient):
            return FilterGradient(tensor.shape, window, 1)(x, other)
        filters = ops.reshape(other, (tensor.channels, x.channels, *window.size))
        return _convolution(tensor, window, 1, x, filters)

    if op == CHANNELS_LAST and isinstance(x.op, ops.Reshape):  # the gradient of that flattening
        dense = x.inputs[0]
        if (
            isinstance(dense.op, Convolution)
            and len(dense.shape) == len(dense.inputs[0].shape) == 2
        ):
            source, filters, _ = dense.inputs
            stamps = ops.reshape(filters, (tensor.channels, *tensor.size, source.channels))
            window = Window.over(tensor.size, tensor.size)
            return _convolution(tensor, window, 1, source, CHANNELS_FIRST(stamps), transposed=True)
    return None


def _convolution(
    out: Tensor, window: Window, groups: int, x: Tensor, filters: Tensor, transposed: bool = False
) -> Tensor:
    op = Convolution(out.shape, window, groups, size_of(out.shape), transposed)
    return op(x, filters, ops.constant(0))


def _flattened_image(x: Tensor) -> Tensor | None:
    if isinstance(x.op, ops.Reshape) and len(x.shape) == 2 and x.inputs[0].op == CHANNELS_FIRST:
        return x.inputs[0].inputs[0]
    return None


def _before_unpooling(tensor: Tensor) -> Tensor | None:
    """Max pooling's gradient is mostly zeros, so relu's gradient and sums are cheaper before it."""
    if tensor.op == ops.where:
        test, unpooled, otherwise = tensor.inputs
        if (
            isinstance(unpooled.op, ops.MaxPoolGradient)
            and unpooled.inputs[0] is test
            and otherwise.op == ops.constant(0).op
        ):
            pooled = ops.MaxPool(unpooled.op.window)(test)
            return unpooled.op(test, ops.where(pooled, unpooled.inputs[1], otherwise))
    if tensor.op == ops.Sum((0, 1, 2)) and isinstance(tensor.inputs[0].op, ops.MaxPoolGradient):
        return tensor.op(tensor.inputs[0].inputs[1])
    return None


CANONICAL = (
    OTHER_DTYPES_STAY,
    Rule((multiply_add, *WHOLE_ACTIVATIONS), lambda tensor: tensor),
    Rule(ops.Composite, _spelled_out),
    Rule((ops.stop_gradient, ops.Sum, ops.Max), _if_it_changes_nothing),
    Rule(ops.BatchSize, lambda _: ImageCount(())()),
    Rule(ops.Broadcast, lambda t: Repeated(t.shape)(t.inputs[0]) if t.batched else None),
    Rule(ops.AvgPool, _axis_by_axis),
    _on_batches((ops.Conv, ops.ConvTranspose, ops.ConvFilterGradient), _as_convolution),
    _on_batches((ops.Linear, ops.LinearWeightGradient, ops.Transpose), _as_convolution),
    _on_batches((ops.where, ops.Sum), _before_unpooling),
)
