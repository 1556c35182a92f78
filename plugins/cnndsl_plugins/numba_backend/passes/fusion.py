"""Fusion: folds what follows a convolution into it, so that its output is written only once."""

from dataclasses import dataclass, replace
from math import inf, prod

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Program, Tensor
from cnndsl_plugins.numba_backend.lowering.constants import ConstantPool
from cnndsl_plugins.numba_backend.passes.canonical import canonical
from cnndsl_plugins.numba_backend.passes.fused_ops import (
    HALVING,
    MOVEMENTS,
    Convolution,
    Moved,
    Unpooled,
    multiply_add,
)

LONGEST_RUN = 32  # of moves or names in one tensor; each tensor of a run holds a copy of it


@dataclass(frozen=True)
class Affine:
    """x * scale + shift, by fixed numbers per channel: a batchnorm, a bias or standardising."""

    x: Tensor
    scale: Array
    shift: Array


def as_affine(tensor: Tensor, constants: ConstantPool) -> Affine | None:
    if tensor.op not in (ops.add, ops.subtract, ops.multiply, ops.divide, multiply_add):
        return None
    x, *others = tensor.inputs
    if tensor.op in (ops.add, ops.multiply) and not x.batched:
        x, others = others[0], [x]
    if not (x.batched and x.shape == tensor.shape and len(x.shape) > 1):
        return None
    if not all(_is_per_channel(each, x) and constants.is_fixed(each) for each in others):
        return None
    first, *rest = (
        np.broadcast_to(constants.value(each).ravel(), x.channels).astype(float) for each in others
    )
    one, zero = np.ones(x.channels), np.zeros(x.channels)
    with np.errstate(all="ignore"):
        forms = {
            ops.add: (one, first),
            ops.subtract: (one, -first),
            ops.multiply: (first, zero),
            ops.divide: (1 / first, zero),
        }
    scale, shift = (first, rest[0]) if rest else forms[tensor.op]
    return Affine(x, scale, shift) if np.abs([scale, shift]).max() < 1e18 else None


def _is_per_channel(operand: Tensor, x: Tensor) -> bool:
    return (
        not operand.batched
        and prod(operand.shape[:-1]) == 1
        and prod(operand.shape) in (1, x.channels)
    )


def fuse(program: Program, constants: ConstantPool) -> Program:
    """The Program in fused ops. Each label lists the layers that went into the tensor."""
    program = program.rewritten(canonical)
    consumers = program.reader_counts()
    # The gradient of a fused pool needs only its argmax, so it does not count as a consumer.
    pools: dict[Tensor, Tensor] = {}
    for tensor in program.tensors:
        if tensor.op == ops.MaxPool(HALVING) and not any(
            size % 2 for size in tensor.inputs[0].size
        ):
            pools[tensor.inputs[0]] = tensor
        elif tensor.op == ops.MaxPoolGradient(HALVING) and tensor.inputs[0] in pools:
            consumers[tensor.inputs[0]] -= 1
    fuser = _Fuser(constants)
    new: dict[Tensor, Tensor] = {}
    labels: dict[Tensor, str] = {}
    for tensor in program.tensors:
        plain = Tensor(tensor.op, tuple(new[each] for each in tensor.inputs), tensor.shape)
        new[tensor] = fused = fuser.fuse(plain)
        absorbed = [
            labels[each] for each in plain.inputs if each not in fused.inputs and each.batched
        ]
        names = "\n".join([*absorbed, program.labels.get(tensor, "")]).split("\n")
        labels[fused] = "\n".join([*dict.fromkeys(filter(None, names))][:LONGEST_RUN])
        if consumers[tensor] > 1:
            fuser.shared.add(fused)
    return Program(
        [new[each] for each in program.inputs],
        [new[each] for each in program.outputs],
        {name: new[each] for name, each in program.updates.items()},
        labels,
    )


class _Fuser:
    """Takes tensors in order, and absorbs each into the op before it if nothing else reads that.

    When a convolution absorbs a pool, the map before the pool no longer exists. `finished_as` leads
    the pool's gradient from that map to the convolution, which notes the argmax for it.
    """

    def __init__(self, constants: ConstantPool) -> None:
        self.constants = constants
        self.shared: set[Tensor] = set()  # read more than once, so they must exist as they are
        self.finished_as: dict[Tensor, Tensor] = {}

    def fuse(self, tensor: Tensor) -> Tensor:
        op = tensor.op
        if isinstance(op, MOVEMENTS):
            (x,) = tensor.inputs
            is_needed = x.batched and x in self.shared
            if isinstance(x.op, Moved) and not is_needed and len(x.op.moves) < LONGEST_RUN:
                return Moved(tensor.shape, (*x.op.moves, op))(*x.inputs)
            return Moved(tensor.shape, (op,))(x)
        if affine := as_affine(tensor, self.constants):
            return self._scaled(affine) or tensor
        if op == ops.add:
            first, second = tensor.inputs
            return self._added(second, first) or self._added(first, second) or tensor
        if isinstance(op, ops.Clip | ops.MaxPool) and (finished := self._finished(tensor)):
            self.finished_as[tensor.inputs[0]] = finished
            return finished
        if isinstance(op, ops.MaxPoolGradient) and tensor.inputs[0] in self.finished_as:
            pooled, grad = tensor.inputs
            while pooled in self.finished_as:
                pooled = self.finished_as[pooled]
            return Unpooled(tensor.shape)(pooled, grad)
        return tensor

    def _open(self, tensor: Tensor) -> Convolution | None:
        """The convolution that makes `tensor`, if it can still take a bias or an addend."""
        op = tensor.op
        if isinstance(op, Convolution) and tensor not in self.shared:
            return op if (op.low, op.high, op.pool) == (-inf, inf, False) else None
        return None

    def _scaled(self, affine: Affine) -> Tensor | None:
        x, scale, shift = affine.x, ops.constant(affine.scale), ops.constant(affine.shift)
        if convolution := self._open(x):
            source, filters, bias, *addends = x.inputs
            if (affine.scale == 1).all():
                return convolution(source, filters, bias + shift, *addends)
            if self.constants.is_fixed(filters) and not addends:
                filters = filters * ops.reshape(scale, (x.channels, 1, 1, 1))
                return convolution(source, filters, bias * scale + shift)
        inner = None if x in self.shared else as_affine(x, self.constants)
        if inner:
            return multiply_add(
                inner.x, inner.scale * affine.scale, inner.shift * affine.scale + affine.shift
            )
        return None

    def _added(self, x: Tensor, other: Tensor) -> Tensor | None:
        if convolution := self._open(x):
            source, filters, bias, *addends = x.inputs
            if _is_per_channel(other, x) and len(other.shape) <= len(x.shape):
                other = (
                    other
                    if len(other.shape) <= 1
                    else self.fuse(ops.reshape(other, other.shape[-1:]))
                )
                is_zero = bias.op == ops.constant(0).op
                return convolution(source, filters, other if is_zero else bias + other, *addends)
            if (
                other.shape == x.shape
                and not addends
                and not convolution.is_depthwise(filters.shape)
            ):
                return convolution(source, filters, bias, other)
        if (
            x.op == ops.multiply
            and x not in self.shared
            and x.shape == ops.add.shape(x.shape, other.shape)
        ):
            return multiply_add(*x.inputs, other)
        return None

    def _finished(self, tensor: Tensor) -> Tensor | None:
        """Clipping and max pooling commute, so they may come in either order."""
        op, (x,) = tensor.op, tensor.inputs
        made = x.op
        if not isinstance(made, Convolution) or x in self.shared:
            return None
        if isinstance(op, ops.Clip) and (made.low, made.high) == (-inf, inf):
            return replace(made, low=op.low, high=op.high)(*x.inputs)
        _, filters, _, *addends = x.inputs
        can_pool = not (made.pool or made.transposed or addends or made.is_depthwise(filters.shape))
        if (
            isinstance(op, ops.MaxPool)
            and op.window == HALVING
            and can_pool
            and made.window.dilation == (1, 1)
        ):
            return replace(made, dims=tensor.shape, pool=True)(*x.inputs)
        return None
