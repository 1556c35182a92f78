"""Batchnorm folding: a fixed scale per channel moves into the filters that made the channel.

The new filters are an expression in the old ones, which stay as they are. So filters that two
convolutions share can each take the scale of its own batchnorm.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Op, Program, Shape, Tensor
from cnndsl.passes.affine import SPELLINGS, Affine, as_affine
from cnndsl.passes.fixed import FixedValues
from cnndsl.passes.rewriting import Rule, Uses, rewrite

# In units of the result. An input that lies further from zero is centred by a step of its own,
# which is exact, where one merged shift would be rounded.
FURTHEST_CENTER = 64


def _by_first_axis(op: Op, scale: Array, filters: Shape) -> Array:
    return scale[:, None]


def _by_second_axis(op: ops.ConvTranspose, scale: Array, filters: Shape) -> Array:
    return scale.reshape(op.groups, -1).repeat(filters[0] // op.groups, axis=0)


# How a scale for each output channel lies over the first two axes of each op's filters.
FILTER_SCALES: dict[type[Op], Callable[[Any, Array, Shape], Array]] = {
    ops.Conv: _by_first_axis,
    ops.Linear: _by_first_axis,
    ops.ConvTranspose: _by_second_axis,
}


class Folding:
    def __init__(self, fixed: FixedValues, uses: Uses) -> None:
        self._fixed, self._uses = fixed, uses
        self.rules = (Rule(ops.BatchNorm, self._spelled_out), Rule((*SPELLINGS,), self._folded))

    def _spelled_out(self, tensor: Tensor) -> Tensor | None:
        op, (x, *statistics) = tensor.op, tensor.inputs
        assert isinstance(op, ops.BatchNorm)
        if tensor.dtype != ops.FLOAT32 or not all(map(self._fixed.is_fixed, statistics)):
            return None
        if isinstance(x.op, ops.Input):  # see FURTHEST_CENTER
            return op.expand(*tensor.inputs)
        weight, bias, center, variance = (self._fixed.value(s).astype(float) for s in statistics)
        with np.errstate(all="ignore"):
            scale = weight / np.sqrt(variance + op.eps)
            affine = Affine(x, scale, bias - center * scale)
        return affine.as_tensor() if affine.is_moderate else None

    def _folded(self, tensor: Tensor) -> Tensor | None:
        affine = as_affine(tensor, self._fixed)
        if affine is None or self._uses.is_shared(affine.x):
            return None
        return self._into_filters(affine) or self._into_affine(affine)

    def _into_filters(self, affine: Affine) -> Tensor | None:
        op = affine.x.op
        if type(op) not in FILTER_SCALES or affine.only_shifts:
            return None
        source, filters = affine.x.inputs
        if not self._fixed.is_fixed(filters):
            return None
        scale = FILTER_SCALES[type(op)](op, affine.scale, filters.shape)
        scale = scale.reshape(scale.shape + (1,) * (len(filters.shape) - 2))
        return op(source, filters * scale) + affine.shift

    def _into_affine(self, outer: Affine) -> Tensor | None:
        inner = as_affine(outer.x, self._fixed)
        if inner is None:
            return None
        scale, shift = inner.scale * outer.scale, inner.shift * outer.scale
        if isinstance(inner.x.op, ops.Input) and np.abs(shift).max() > FURTHEST_CENTER:
            return None
        return Affine(inner.x, scale, shift + outer.shift).as_tensor()


def fold_batchnorm(program: Program, fixed: FixedValues) -> Program:
    """Merge each run of fixed scales and shifts, and fold its scale into the filters before it.

    A convolution or dense layer is then followed by one `add`, and anything else by one
    `MultiplyAdd`. The result holds only for the weights in `fixed`.
    """
    uses = Uses(program.consumer_counts())
    return rewrite(program, Folding(fixed, uses).rules, uses)
