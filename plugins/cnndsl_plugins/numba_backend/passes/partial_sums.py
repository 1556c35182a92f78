"""The reduction kernel sums all of a map's pixels or none, so other sums become products."""

from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.ops import BATCH, Tensor


def partial_sum_as_product(tensor: Tensor) -> Tensor | None:
    """A row of ones sums one axis. Stacks of matrices that stretch have such a gradient."""
    assert isinstance(tensor.op, ops.Sum)
    (x,) = tensor.inputs
    summed = [axis for axis in range(1, len(x.shape) - 1) if tensor.shape[axis] < x.shape[axis]]
    if not (tensor.batched and summed and prod(tensor.shape[1:-1]) > 1):
        return None
    before, (length, *after) = x.shape[1 : summed[0]], x.shape[summed[0] :]
    matrices = ops.reshape(x, (BATCH, prod(before), length, prod(after)))
    sums = ops.matmul(ops.constant(np.ones((1, length))), matrices)
    return tensor.op(ops.reshape(sums, (BATCH, *before, 1, *after)))
