"""Lowers an op that has no kernel to a step that calls its NumPy rule."""

from collections.abc import Sequence

from cnndsl.ops import Op, Tensor
from cnndsl_plugins.numba_backend.arguments.schedule import Callback, Location
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.plan import Fallback, Strided


def lower_fallback(builder: Builder, tensor: Tensor, op: Op) -> None:
    inputs = [(each, builder.view(each)) for each in tensor.inputs]
    add_fallback(builder, op, [*inputs, (tensor, builder.output(tensor))])


def add_fallback(builder: Builder, op: Op, operands: Sequence[tuple[Tensor, View]]) -> None:
    builder.add(*as_callback(op, operands), 1, "numpy")


def as_callback(op: Op, operands: Sequence[tuple[Tensor, View]]) -> tuple[Fallback, Callback]:
    """`operands` are the inputs, and then the result."""
    layouts = tuple(
        Strided(tensor.shape, tensor.dtype, view.channels, view.stride) for tensor, view in operands
    )
    arguments = Callback(operands=[Location(address=view.address) for _, view in operands])
    return Fallback(op, layouts), arguments
