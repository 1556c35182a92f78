"""Rewrites that leave lowering fewer kinds of op to know, and less work to do."""

from collections.abc import Callable
from functools import reduce
from math import prod

from cnndsl import ops
from cnndsl.ops import Tensor, Window
from cnndsl.passes import Pattern, Rule, multiply_add
from cnndsl_plugins.numba_backend.passes.fused_ops import (
    OTHER_DTYPES_STAY,
    WHOLE_ACTIVATIONS,
    WHOLE_GRADIENTS,
    Convolution,
    FilterGradient,
    ImageCount,
    OneAxis,
    Repeated,
    over_lines,
    size_of,
)
from cnndsl_plugins.numba_backend.passes.moving_average import (
    moving_average,
    moving_average_gradient,
)
from cnndsl_plugins.numba_backend.passes.reductions import about_an_estimate, partial_sum_as_product

LARGE_WINDOW = 256  # pixels


def _channels_first(dims: int) -> ops.Transpose:
    return ops.Transpose((0, dims + 1, *range(1, dims + 1)))


def _channels_last(dims: int) -> ops.Transpose:
    return ops.Transpose((0, *range(2, dims + 2), 1))


def _spelled_out(tensor: Tensor) -> Tensor:
    assert isinstance(tensor.op, ops.Composite)
    return tensor.op.expand(*tensor.inputs)


def _if_it_changes_nothing(tensor: Tensor) -> Tensor | None:
    return tensor.inputs[0] if tensor.shape == tensor.inputs[0].shape else None


def _over_channels(tensor: Tensor) -> Tensor | None:
    """The kernel takes the last axis, so any other one is moved there and back."""
    assert isinstance(tensor.op, ops.Softmax)
    (axis, *others), last = tensor.op.axes, tensor.dims + 1
    if others or not (axis and tensor.dims):
        return None
    if axis == last:
        return tensor
    moved = ops.transpose(tensor.inputs[0], (*range(axis), *range(axis + 1, last + 1), axis))
    return ops.transpose(ops.Softmax((last,))(moved), (*range(axis), last, *range(axis, last)))


def _axis_by_axis(tensor: Tensor) -> Tensor | None:
    """One long sum would round too much."""
    op = tensor.op
    if isinstance(op, ops.AvgPool) and prod(op.window.size) > max(*op.window.size, LARGE_WINDOW):
        return reduce(lambda x, axis: OneAxis(op, axis)(x), range(tensor.dims), tensor.inputs[0])
    return None


def _as_reduction(tensor: Tensor) -> Tensor | None:
    """Threads can share a reduction, but not one large window."""
    (x,) = tensor.inputs
    is_global = tensor.op == ops.MaxPool(Window.over(x.size, x.size))
    return ops.Max(x.spatial_axes)(x) if is_global and prod(x.size) > LARGE_WINDOW else None


def _on_batches(pattern: Pattern, result: Callable[[Tensor], Tensor | None]) -> Rule:
    return Rule(pattern, lambda tensor: result(tensor) if tensor.inputs[0].batched else None)


def _as_sum_of_pads(tensor: Tensor) -> Tensor | None:
    """Maps set side by side are not whole stretches of memory, so no copy can join them."""
    assert isinstance(tensor.op, ops.Concat)
    axis, padded, start = tensor.op.axis, [], 0
    if not 1 < axis <= tensor.dims:
        return None
    for part in tensor.inputs:
        edges, end = [0] * 2 * tensor.dims, start + part.shape[axis]
        edges[axis - 1 :: tensor.dims] = start, tensor.shape[axis] - end
        padded.append(ops.Pad(tuple(edges))(part))
        start = end
    return reduce(ops.add, padded)


def _as_convolution(tensor: Tensor) -> Tensor | None:
    op, x, other = tensor.op, tensor.inputs[0], tensor.inputs[-1]
    precision = ops.operand_precision(tensor) if isinstance(op, ops.PRODUCTS) else ""
    if isinstance(op, ops.Conv):
        return _convolution(tensor, op.window, op.groups, precision, x, other)
    if isinstance(op, ops.ConvTranspose):
        count, depth, *size = other.shape
        by_group = ops.reshape(other, (op.groups, count // op.groups, depth, *size))
        swapped = ops.transpose(by_group, (0, 2, 1, *range(3, len(by_group.shape))))
        filters = ops.reshape(swapped, (tensor.channels, count // op.groups, *size))
        return _convolution(tensor, op.window, op.groups, precision, x, filters, transposed=True)
    if isinstance(op, ops.ConvFilterGradient):
        return FilterGradient(tensor.shape, over_lines(op.window), op.groups, precision)(x, other)

    if isinstance(op, ops.Linear | ops.LinearWeightGradient):
        # Flattening costs nothing if the window is made to cover the image.
        image = _flattened_image(x)
        sides = size_of(image.shape) if image else (1,) * len(size_of(x.shape))
        window = Window.over(sides, sides)
        x = image or x
        if isinstance(op, ops.LinearWeightGradient):
            return FilterGradient(tensor.shape, window, 1, precision)(x, other)
        filters = ops.reshape(other, (tensor.channels, x.channels, *window.size))
        return _convolution(tensor, window, 1, precision, x, filters)

    # The gradient of that flattening.
    if tensor.dims and op == _channels_last(tensor.dims) and isinstance(x.op, ops.Reshape):
        dense = x.inputs[0]
        if (
            isinstance(dense.op, Convolution)
            and len(dense.shape) == len(dense.inputs[0].shape) == 2
        ):
            source, filters, _ = dense.inputs
            per_pixel = ops.reshape(filters, (tensor.channels, *tensor.size, source.channels))
            window = Window.over(tensor.size, tensor.size)
            filters = _channels_first(tensor.dims)(per_pixel)
            return _convolution(tensor, window, 1, dense.op.precision, source, filters, True)
    return None


def _as_matmul(tensor: Tensor) -> Tensor | None:
    x, weight = tensor.inputs
    return ops.matmul(x, ops.transpose(weight, (1, 0))) if len(x.shape) > 1 else None


def _convolution(
    out: Tensor,
    window: Window,
    groups: int,
    precision: str,
    x: Tensor,
    filters: Tensor,
    transposed: bool = False,
) -> Tensor:
    window = over_lines(window)
    size = size_of(out.shape, len(window))
    op = Convolution(out.shape, window, groups, size, transposed, precision=precision)
    return op(x, ops.reshape(filters, (*filters.shape[:2], *window.size)), ops.constant(0))


def _flattened_image(x: Tensor) -> Tensor | None:
    if isinstance(x.op, ops.Round) and all(prod(each.shape) == 1 for each in x.inputs[1:]):
        image = _flattened_image(x.inputs[0])
        return image and x.op(image, *x.inputs[1:])
    if isinstance(x.op, ops.Reshape) and len(x.shape) == 2:
        (moved,) = x.inputs
        if moved.dims and moved.op == _channels_first(moved.dims):
            return moved.inputs[0]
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
    per_channel = ops.Sum(tuple(range(len(tensor.shape) - 1)))
    if tensor.op == per_channel and isinstance(tensor.inputs[0].op, ops.MaxPoolGradient):
        return tensor.op(tensor.inputs[0].inputs[1])
    return None


CANONICAL = (
    OTHER_DTYPES_STAY,
    Rule((multiply_add, WHOLE_ACTIVATIONS, *WHOLE_GRADIENTS), lambda tensor: tensor),
    Rule((ops.Attention, ops.AttentionGradient), lambda tensor: tensor),
    _on_batches(ops.Softmax, _over_channels),
    _on_batches(ops.Mean, about_an_estimate),
    Rule(ops.Composite, _spelled_out),
    Rule((ops.stop_gradient, ops.Sum, ops.Max), _if_it_changes_nothing),
    Rule(ops.Sum, partial_sum_as_product),
    Rule(ops.BatchSize, lambda _: ImageCount(())()),
    Rule(ops.Broadcast, lambda t: Repeated(t.shape)(t.inputs[0]) if t.batched else None),
    Rule(ops.AvgPool, _axis_by_axis),
    _on_batches(ops.AvgPool, moving_average),
    _on_batches(ops.ResamplingGradient, moving_average_gradient),
    _on_batches(ops.MaxPool, _as_reduction),
    _on_batches(ops.Concat, _as_sum_of_pads),
    _on_batches((ops.Conv, ops.ConvTranspose, ops.ConvFilterGradient), _as_convolution),
    _on_batches((ops.Linear, ops.LinearWeightGradient, ops.Transpose), _as_convolution),
    Rule(ops.Linear, _as_matmul),
    _on_batches((ops.where, ops.Sum), _before_unpooling),
)
