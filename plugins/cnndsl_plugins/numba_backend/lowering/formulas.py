"""Plans elementwise ops, and roundings to a narrow type, as formulas."""

from dataclasses import replace

from cnndsl.ops import Tensor
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE
from cnndsl_plugins.numba_backend.lowering.addresses import offset_of, region_of
from cnndsl_plugins.numba_backend.lowering.assembler import Assembler, as_rows
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.passes.fused_ops import Stored


def lower_elementwise(builder: Builder, *tensors: Tensor) -> None:
    code = Assembler(builder, as_rows(builder.output(tensors[0])))
    result, *others = code.compute(*tensors, written=tensors)
    if not others and not result.local and offset_of(result.address) == 0:
        builder.buffers.overwritable[region_of(result.address)] = code.read_like(result)
    code.finish("elementwise")


def lower_stored(builder: Builder, tensor: Tensor, op: Stored) -> None:
    """An input is rounded as it is copied in, and anything else by the formula that computes it."""
    (x,) = tensor.inputs
    if (binding := builder.placement.binding(x)) and binding.storage == WIDE:
        return builder.placement.bind(tensor, replace(binding, storage=op.storage))
    out = builder.output(tensor, narrow=True)
    code = Assembler(builder, out)
    code.convert("narrow", out, code.in_memory(out), *code.compute(x))
    return code.finish("elementwise")
