"""Lowers an embedding and its gradient."""

from cnndsl import ops
from cnndsl.ops import Shape, Tensor
from cnndsl_plugins.numba_backend.arguments.matrices import Lookup
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.fallback import as_callback
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.machine import vectors_in


def _lookup(indices: View, table: View, shape: Shape, values: View) -> Lookup:
    return Lookup(
        operands=[],
        indices=indices.address,
        index_channels=indices.channels,
        index_stride=indices.stride,
        count=values.pixels,
        table=table.address,
        rows=shape[0],
        width=shape[1],
        values=values.address,
        stride=values.stride,
    )


def _cycles(builder: Builder, values: View) -> int:
    return builder.capacity * values.pixels * (16 + 4 * vectors_in(values.channels))


def lower_embedding(builder: Builder, tensor: Tensor, op: ops.Embedding) -> None:
    """A kernel cannot raise an error, so on a wrong index it calls the op's own rule."""
    indices, table, out = views = (*map(builder.view, tensor.inputs), builder.output(tensor))
    arguments = _lookup(indices, table, tensor.inputs[1].shape, out)
    operands = list(zip((*tensor.inputs, tensor), views, strict=True))
    arguments.refuse, callback = as_callback(op, operands)
    arguments.operands = callback.operands
    tasks = builder.tasks(_cycles(builder, out), builder.capacity * out.pixels)
    builder.add("lookup", arguments, tasks)


def lower_embedding_gradient(builder: Builder, tensor: Tensor, op: ops.EmbeddingGradient) -> None:
    indices, grad = map(builder.view, tensor.inputs)
    table = builder.output(tensor)
    tasks = builder.tasks(_cycles(builder, grad) + vectors_in(table.channels), builder.threads)
    builder.add(
        "lookup_gradient", _lookup(indices, table, tensor.shape, grad), tasks, "lookup gradient"
    )
