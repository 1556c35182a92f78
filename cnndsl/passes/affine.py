"""Recognises x * scale + shift, by fixed numbers per channel, in its several spellings."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Op, Shape, Tensor
from cnndsl.passes.fixed import FixedValues

LARGEST = 1e18  # the product of two such numbers still fits float32


@dataclass(frozen=True)
class MultiplyAdd(ops.Composite):
    def shape(self, *shapes: Shape) -> Shape:
        return ops.add.shape(*shapes)

    def expand(self, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return a * b + c

    def evaluate(self, *arrays: Array) -> Array:
        a, b, c = arrays
        return np.asarray(a * b + c)


multiply_add = MultiplyAdd()

# The scale and the shift, given the operands after x.
SPELLINGS: dict[Op, Callable[..., tuple[Array | int, Array | int]]] = {
    ops.add: lambda b: (1, b),
    ops.subtract: lambda b: (1, -b),
    ops.multiply: lambda a: (a, 0),
    ops.divide: lambda a: (1 / a, 0),
    multiply_add: lambda a, b: (a, b),
}


@dataclass(frozen=True)
class Affine:
    """A batchnorm at inference, a bias, or the standardising of an input."""

    x: Tensor
    scale: Array
    shift: Array

    @property
    def only_shifts(self) -> bool:
        return bool((self.scale == 1).all())

    @property
    def is_moderate(self) -> bool:
        return bool(np.abs(self.scale).max() < LARGEST and np.abs(self.shift).max() < LARGEST)

    def as_tensor(self) -> Tensor:
        if self.only_shifts:
            return self.x + self.shift
        return multiply_add(self.x, ops.constant(self.scale), ops.constant(self.shift))


def is_per_channel(operand: Tensor, x: Tensor) -> bool:
    return (
        not operand.batched
        and prod(operand.shape[:-1]) == 1
        and prod(operand.shape) in (1, x.channels)
    )


def as_affine(tensor: Tensor, fixed: FixedValues) -> Affine | None:
    if not tensor.batched or tensor.dtype != ops.FLOAT32 or tensor.op not in SPELLINGS:
        return None
    x, *others = tensor.inputs
    if tensor.op in (ops.add, ops.multiply) and not x.batched:
        x, others = others[0], [x]
    if x.shape != tensor.shape or len(x.shape) < 2:
        return None
    if not all(is_per_channel(each, x) and fixed.is_fixed(each) for each in others):
        return None
    both = np.empty((2, x.channels))
    with np.errstate(all="ignore"):
        values = (fixed.value(each).ravel().astype(float) for each in others)
        both[0], both[1] = SPELLINGS[tensor.op](*values)
    affine = Affine(x, *both)
    return affine if affine.is_moderate else None
