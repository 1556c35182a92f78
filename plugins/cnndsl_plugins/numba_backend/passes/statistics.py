"""Batchnorm's mean and variance, from one pass over the map in place of two.

mean(x²) - mean(x)² would lose its digits where the mean is large. So both sums are taken about a
first estimate of the mean, which one column of each image gives at little cost.
"""

from cnndsl import ops
from cnndsl.ops import Tensor


def about_an_estimate(tensor: Tensor) -> Tensor | None:
    """For a mean over the batch and the pixels: of x, or of (x - center)²."""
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
