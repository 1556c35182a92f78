"""Lowers elementwise ops, reductions and roundings to formulas."""

from dataclasses import dataclass, replace
from math import prod

from cnndsl import ops
from cnndsl.ops import Tensor
from cnndsl_plugins.numba_backend.arguments.formulas import FUNCTIONS, Action, Operand
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE
from cnndsl_plugins.numba_backend.lowering.addresses import offset_of, region_of
from cnndsl_plugins.numba_backend.lowering.assembler import Assembler, as_rows
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.machine import whole_vectors
from cnndsl_plugins.numba_backend.passes.fused_ops import Stored

LONGEST_SUM = 4096  # rows; a longer float32 sum is cut into parts to keep its rounding small
EVEN_SUM = 512  # rows, where the parts must be the same for any batch and any threads


@dataclass(frozen=True)
class ReducedAxes:
    images: bool
    pixels: bool
    channels: bool


def reduced_axes(tensor: Tensor) -> ReducedAxes | None:
    """What a Sum or Max brings together, or None if the kernel cannot."""
    if not isinstance(tensor.op, ops.Sum | ops.Max) or tensor.dtype != ops.FLOAT32:
        return None
    (x,) = tensor.inputs
    if not x.batched:
        return ReducedAxes(False, False, True) if prod(tensor.shape) == 1 else None
    before, after = View.of(x.shape), View.of(tensor.shape)
    pixels, channels = prod(tensor.shape[1:-1]), tensor.shape[-1]
    if len(x.shape) < 2 or pixels not in (1, before.pixels) or (pixels > 1 and not after.batched):
        return None
    over_pixels = pixels < before.pixels or not after.batched
    over_channels = channels < before.channels or not over_pixels
    return ReducedAxes(not after.batched, over_pixels, over_channels)


def lower_together(builder: Builder, *tensors: Tensor) -> None:
    """Elementwise ops of one shape, and like reductions from that shape, in one pass.

    A reduction goes over pixels first, in parts that threads share, and then over channels.
    """
    written = [each for each in tensors if not reduced_axes(each)]
    if not (reductions := [each for each in tensors if each not in written]):
        return _lower_elementwise(builder, *written)
    axes, largest = reduced_axes(reductions[0]), isinstance(reductions[0].op, ops.Max)
    assert axes
    inputs, outs = [each.inputs[0] for each in reductions], list(map(builder.output, reductions))
    code = Assembler(builder, View.of(inputs[0].shape))
    sources = [_in_a_register(code, each) for each in code.compute(*inputs, written=written)]

    if axes.pixels:
        per_image, channels = not axes.images, code.space.channels
        segments, width = builder.capacity if per_image else 1, whole_vectors(channels)
        groups = max(
            -(-builder.tasks(code.cycles(), code.rows) // segments),
            -(-code.rows // segments // LONGEST_SUM),
        )
        if builder.facts.rounds and per_image:
            groups = -(-code.space.pixels // EVEN_SUM)
        for count in (groups, 1) if groups > 1 else (1,):
            totals = outs
            if count > 1 or axes.channels:
                buffers = (builder.buffer(segments * count * width) for _ in outs)
                totals = [View(each, count, channels, width, per_image) for each in buffers]
            for total, source in zip(totals, sources, strict=True):
                code.emit(Action.REDUCE_COLUMNS, code.in_memory(total), source)
            code.finish("reduce", count, per_image, largest)
            code = Assembler(builder, totals[0])
            sources = list(map(code.read, totals))
    if axes.channels:
        for out, source in zip(outs, sources, strict=True):
            code.emit(Action.REDUCE_ROWS, replace(code.in_memory(out), moving=0), source)
        code.finish("reduce", largest=largest)
    return None


def _in_a_register(code: Assembler, source: Operand) -> Operand:
    """Reductions cannot read one number that stands for all."""
    return source if source.step else code.emit(FUNCTIONS.index("copy"), code.register(), source)


def _lower_elementwise(builder: Builder, *tensors: Tensor) -> None:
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
