"""Lowers a product of two activations. It reads through the reshapes and transposes before it."""

from math import prod
from typing import NamedTuple

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Tensor
from cnndsl_plugins.numba_backend.arguments.matrices import DEPTH_BLOCK, PANEL, StackedProduct
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.facts import Facts
from cnndsl_plugins.numba_backend.lowering.layout import View, is_consecutive
from cnndsl_plugins.numba_backend.lowering.sliding.costs import tile_cycles
from cnndsl_plugins.numba_backend.machine import vectors_in, whole_vectors
from cnndsl_plugins.numba_backend.passes.fused_ops import Moved

FEWEST_ROWS = 48  # that are worth packing a panel for once more


class Matrices(NamedTuple):
    """Value (s…, i, j) of an image lies at starts[s…] + rows[i] + columns[j]."""

    source: View
    starts: Array
    rows: Array
    columns: Array


def only_feeds_products(facts: Facts, tensor: Tensor) -> bool:
    """Whether it is a movement that may never need a step of its own."""
    consumers = {type(each.op) for each in facts.consumers(tensor)}
    return isinstance(tensor.op, Moved) and consumers == {ops.MatMul}


def _in_own_place(builder: Builder, x: Tensor) -> Matrices:
    view, (*stack, rows, columns) = builder.view(x), map(abs, x.shape)
    step = view.stride if view.batched else columns
    starts = np.arange(prod(stack)).reshape(stack) * rows * step
    return Matrices(view, starts, np.arange(rows) * step, np.arange(columns))


def _before_moving(builder: Builder, x: Tensor) -> Matrices | None:
    if builder.constants.is_fixed(x) or not only_feeds_products(builder.facts, x):
        return None
    source = builder.view(x.inputs[0])
    offsets = x.op.evaluate(source.offsets(x.inputs[0].shape) + 1) - 1
    one = offsets[(0,) * (offsets.ndim - 2)]
    starts, rows, columns = offsets[..., 0, 0], one[:, 0] - one[0, 0], one[0] - one[0, 0]
    is_regular = np.array_equal(offsets, starts[..., None, None] + rows[:, None] + columns)
    return Matrices(source, starts, rows, columns) if is_regular and offsets.min() >= 0 else None


def lower_matmul(builder: Builder, tensor: Tensor, op: ops.MatMul) -> None:
    a, b = tensor.inputs
    left = _before_moving(builder, a) or _in_own_place(builder, a)
    right = _before_moving(builder, b)
    if not (right and (is_consecutive(right.columns) or is_consecutive(right.rows))):
        right = _in_own_place(builder, b)
    table, is_transposed = builder.constants.table, not is_consecutive(right.columns)
    (*stack, count, columns), depth = tensor.shape[tensor.batched :], a.shape[-1]
    out = result = builder.output(tensor)
    if not tensor.batched:  # its rows lie end to end, but the kernel writes whole vectors
        rows, width = prod(stack) * count, whole_vectors(columns)
        out = result = View(out.address, rows, columns, columns, batched=False)
        if width > columns:
            out = View(builder.buffer(rows * width), rows, columns, width, batched=False)

    matrices = builder.images(out) * prod(stack)
    jobs = matrices * -(-columns // PANEL)
    cycles = matrices * tile_cycles(count, depth, vectors_in(columns))
    tasks = builder.tasks(cycles, jobs * max(count // FEWEST_ROWS, 1))
    arguments = StackedProduct(
        left=left.source.address,
        left_image=left.source.image,
        left_starts=table(np.broadcast_to(left.starts, (1, *stack))),
        rows=table(left.rows),
        offsets=table(left.columns),
        right=right.source.address,
        right_image=right.source.image,
        right_starts=table(np.broadcast_to(right.starts, (1, *stack))),
        right_lines=table(right.columns if is_transposed else right.rows),
        transposed=is_transposed,
        out=out.address,
        out_step=count * out.stride,
        out_rows=table(np.arange(count) * out.stride),
        batched=tensor.batched,
        stack=prod(stack),
        count=count,
        depth=depth,
        columns=columns,
        row_parts=-(-tasks // jobs),
    )
    builder.add("matmul", arguments, tasks, "matmul", op.macs(tensor), DEPTH_BLOCK * PANEL)
    if out != result:
        builder.copy(out, result)
