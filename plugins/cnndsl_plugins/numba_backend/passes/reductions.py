"""Rewrites that suit sums and means to the reduction kernel."""

from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.ops import BATCH, Tensor


def partial_sum_as_product(tensor: Tensor) -> Tensor | None:
    """The kernel sums all of a map's pixels or none, so one axis is summed by a row of ones."""
    assert isinstance(tensor.op, ops.Sum)
    (x,) = tensor.inputs
    summed = [axis for axis in range(1, len(x.shape) - 1) if tensor.shape[axis] < x.shape[axis]]
    if not (tensor.batched and summed and prod(tensor.shape[1:-1]) > 1):
        return None
    before, (length, *after) = x.shape[1 : summed[0]], x.shape[summed[0] :]
    matrices = ops.reshape(x, (BATCH, prod(before), length, prod(after)))
    sums = ops.matmul(ops.constant(np.ones((1, length))), matrices)
    return tensor.op(ops.reshape(sums, (BATCH, *before, 1, *after)))


def about_an_estimate(tensor: Tensor) -> Tensor | None:
    """Batchnorm's mean of x, or of (x - center)², in a form that lets both share one pass.

    mean(x²) - mean(x)² would lose its digits where the mean is large. So both sums are taken about
    a first estimate of the mean, which one column of each image gives at little cost.
    """
    (x,), center = tensor.inputs, None
    axes = tuple(range(len(x.shape) - 1))
    if tensor.op != ops.Mean(axes) or x.dims < 2:
        return None
    if x.op == ops.multiply and x.inputs[0] is x.inputs[1] and x.inputs[0].op == ops.subtract:
        values, other = x.inputs[0].inputs
        if other.shape == x.shape[-1:]:
            x, center = values, other

    def mean(values: Tensor) -> Tensor:
        return ops.Mean(axes).expand(values)

    middle = x.size[-1] // 2
    estimate = mean(ops.Slice(x.dims, middle, middle + 1)(x))
    offsets = x - estimate
    if center is None:
        return estimate + mean(offsets)
    shift = center - estimate
    return ops.clip(mean(offsets * offsets) - shift * (mean(offsets) * 2 - shift), 0)
