"""Several ops that PyTorch does in one call, and which follow its `training` flag."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.ops import Program, Tensor
from cnndsl_plugins.torch_source.tensors import number


class Idiom(ops.Composite):
    """It expands to what it computes outside training."""


@dataclass(frozen=True)
class Dropout(Idiom):
    p: float

    def expand(self, x: Tensor) -> Tensor:
        return x


@dataclass(frozen=True)
class RunningBatchNorm(Idiom):
    eps: float
    momentum: float

    def expand(self, *inputs: Tensor) -> Tensor:
        return ops.BatchNorm(self.eps)(*inputs)


@dataclass(frozen=True)
class Biased(Idiom):
    op: ops.Op

    def shape(self, *shapes: ops.Shape) -> ops.Shape:
        return self.op.shape(*shapes[:2])

    def expand(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return self.op(x, weight) + bias


def _same(first: Tensor, second: Tensor) -> bool:
    a, b = Program([], [first, second]).rewritten(lambda each: each).outputs
    return a is b


def _number(x: Tensor) -> Any:
    return number(x.op.evaluate()) if isinstance(x.op, ops.Constant) and not x.shape else None


def _dropout(x: Tensor) -> Tensor | None:
    """where(noise - p, x * (1 / (1 - p)), 0)"""
    if x.op != ops.where or [each.op for each in x.inputs[:2]] != [ops.subtract, ops.multiply]:
        return None
    (noise, p), (kept, factor) = x.inputs[0].inputs, x.inputs[1].inputs
    if not isinstance(noise.op, ops.Noise) or noise.op.normal or noise.shape != kept.shape:
        return None
    chance, scale = _number(p), _number(factor)
    fits = chance and scale and _number(x.inputs[2]) == 0 and np.isclose(scale * (1 - chance), 1)
    return Dropout(chance)(kept) if fits else None


def _batchnorm(x: Tensor, updates: dict[str, Tensor]) -> Tensor | None:
    """Takes the updates that PyTorch makes by itself out of `updates`."""
    keys = [key for key in updates if key.endswith((".running_mean", ".running_var"))]
    if type(x.op) is not ops.BatchNormTraining or len(keys) != 2:
        return None
    mean, variance, count = ops.batch_statistics(x.inputs[0])
    running, momenta = [], set()
    for key, seen in zip(keys, (mean, variance * (count / ops.maximum(count - 1, 1))), strict=True):
        if updates[key].op != ops.add or updates[key].inputs[1].op != ops.multiply:
            return None
        old, change = updates[key].inputs
        momentum = change.inputs[1]
        if not _same(change, (seen - old) * momentum) or getattr(old.op, "key", None) != key:
            return None
        running.append(old)
        momenta.add(_number(momentum))
    if len(momenta) > 1 or None in momenta:
        return None
    for key in keys:
        del updates[key]
    return RunningBatchNorm(x.op.eps, momenta.pop())(*x.inputs, *running)


def _biased(x: Tensor) -> Tensor | None:
    if x.op != ops.add or type(x.inputs[0].op) not in (ops.Conv, ops.ConvTranspose, ops.Linear):
        return None
    product, bias = x.inputs
    fits = bias.shape == (product.channels,)
    return Biased(product.op)(*product.inputs, bias) if fits else None


def with_idioms(output: Tensor, updates: Mapping[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
    """The output, and the updates that are still to be made."""
    left, new = dict(updates), dict[Tensor, Tensor]()
    for old in ops.in_order([output, *updates.values()]):
        found = _dropout(old) or _batchnorm(old, left) or _biased(old) or old
        inputs = tuple(new.get(each, each) for each in found.inputs)
        new[old] = Tensor(found.op, inputs, old.shape, old.dtype) if inputs else old
    return new[output], {key: new[each] for key, each in left.items()}


def serves_both_modes(in_training: Tensor, otherwise: Tensor) -> bool:
    spelled = ops.expanded(Program([], [in_training]), lambda each: not isinstance(each.op, Idiom))
    return _same(spelled.outputs[0], otherwise)
