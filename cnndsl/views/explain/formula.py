"""A layer's ops as steps that the page follows back from any cell, to the cells that it came from.

Nothing here knows a layer by name. An op that cannot be followed is an `unknown` step.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from math import inf, prod
from typing import Any

import numpy as np

from cnndsl import ops
from cnndsl.network.network import Node
from cnndsl.ops import Array, Program, Tensor
from cnndsl.views.explain.arithmetic import dense_input
from cnndsl.views.explain.selection import Crop
from cnndsl.views.explain.store import Json, Store

_MOST_STORED = 2**14  # values of a weight, a mean or a table of taps
_MOST_TAPS = 8  # along an axis
_MOVES = (ops.Reshape, ops.Transpose, ops.Slice, ops.Unslice, ops.Concat, ops.Broadcast)


def describe_formula(
    node: Node,
    inputs: Sequence[Array],
    weights: Mapping[str, Array],
    crop: Crop,
    channels: Array,
    store: Store,
) -> list[Json]:
    """The steps, each after its inputs. The page holds `crop` and `channels` of the last one.

    `inputs` are those of the layer's inputs that are known whole. The steps of a dense layer
    only lead to its flattened input.
    """
    program = Program(node.program.inputs, [dense_input(node) or node.program.outputs[0]])
    program = ops.expanded(program, keep=lambda it: isinstance(it.op, ops.Reduction))
    program = program.rewritten(_clip_as_limits)
    (result,) = program.outputs
    ends = {each for each in program.tensors if not _is_followed(each)}
    tensors = ops.in_order([result], stop=ends)
    moves = any(isinstance(each.op, _MOVES) for each in tensors)

    def describe(tensor: Tensor) -> Json:
        op = tensor.op
        if tensor in program.inputs:
            return {"op": "read", "source": program.inputs.index(tensor)}
        if tensor in ends:
            needed = program.inputs if tensor.batched else ()
            is_number = isinstance(op, ops.Weight | ops.Constant | ops.Reduction)
            if not is_number or abs(prod(tensor.shape)) > _MOST_STORED or needed[len(inputs) :]:
                return {"op": "unknown"}
            (values,) = Program(needed, [tensor]).evaluate(inputs[: len(needed)], weights)
            is_cut = not moves and tensor.shape == result.shape[-1:] and bool(result.dims)
            step = {"op": "number", "name": _name(tensor, values, node.arguments), "cut": is_cut}
            packed = store.add(values[channels] if is_cut else values)
            return step | {"values": packed, "mixes": tensor.batched}
        if isinstance(op, ops.Resampling):
            return _resampling(op, tensor, crop.segment if tensor is result else None, store)
        if isinstance(op, _MOVES):
            return {"op": op.name.lower()} | asdict(op)
        return {"op": "apply", "name": op.name.lower()}

    places = {each: at for at, each in enumerate(tensors)}
    return [
        describe(each)
        | {"shape": [abs(size) for size in each.shape]}  # The batch is one sample.
        | {"inputs": [places[it] for it in each.inputs if each not in ends]}
        for each in tensors
    ]


def _is_followed(tensor: Tensor) -> bool:
    return isinstance(tensor.op, (ops.Elementwise, ops.Round, ops.Resampling, *_MOVES))


def _clip_as_limits(tensor: Tensor) -> Tensor:
    if not isinstance(op := tensor.op, ops.Clip):
        return tensor
    raised = ops.maximum(tensor.inputs[0], op.low) if op.low > -inf else tensor.inputs[0]
    return ops.minimum(raised, op.high) if op.high < inf else raised


def _name(tensor: Tensor, values: Array, arguments: Mapping[str, Any]) -> str:
    """A weight's name, what a reduction takes in, or the one argument that gave a constant."""
    if isinstance(op := tensor.op, ops.Weight):
        return op.key.rpartition(".")[2]
    if isinstance(op, ops.Reduction):
        (x,) = tensor.inputs
        noun = "inputs" if not x.inputs else "exps" if x.op == ops.exp else "terms"
        noun = "squares" if x.op == ops.multiply and len(set(x.inputs)) == 1 else noun
        return f"{op.name.lower()} of {prod(x.shape[axis] for axis in op.axes):,} {noun}"
    names = [
        name
        for name, given in arguments.items()
        if isinstance(given, float | np.ndarray) and np.array_equal(np.float32(given), values)
    ]
    return " = ".join(names)


def _resampling(op: ops.Resampling, tensor: Tensor, segment: range | None, store: Store) -> Json:
    """For each axis, the positions that each output blends and their shares, from `start` on."""
    axes = []
    for axis, (length, count) in enumerate(zip(tensor.inputs[0].size, tensor.size, strict=True)):
        held = segment if segment and not axis else range(count)
        if len(held) > _MOST_STORED:
            return {"op": "unknown"}
        positions, shares = op.taps_at(axis, length, np.array(held))
        if positions.shape[1] > _MOST_TAPS:
            return {"op": "unknown"}
        tables = {"positions": store.add(positions, "<i4"), "shares": store.add(shares)}
        axes.append(tables | {"start": held.start, "count": positions.shape[1]})
    return {"op": "resample", "axes": axes}
