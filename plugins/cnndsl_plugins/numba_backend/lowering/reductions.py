"""Plans sums and maxima: over pixels first, in parts that threads share, and then over channels."""

from dataclasses import dataclass, replace
from math import prod

from cnndsl import ops
from cnndsl.ops import Tensor
from cnndsl_plugins.numba_backend.arguments.formulas import FUNCTIONS, Action
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.formulas import Assembler
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.machine import whole_vectors

LONGEST_SUM = 4096  # rows; a longer float32 sum is cut into parts to keep its rounding small
EVEN_SUM = 512  # rows, where the parts must be the same for any batch and any threads


@dataclass(frozen=True)
class Reach:
    images: bool
    pixels: bool
    channels: bool


def reach_of(tensor: Tensor) -> Reach | None:
    """What a Sum or Max brings together, or None if the kernel cannot."""
    if not isinstance(tensor.op, ops.Sum | ops.Max) or tensor.dtype != ops.FLOAT32:
        return None
    (x,) = tensor.inputs
    if not x.batched:
        return Reach(False, False, True) if prod(tensor.shape) == 1 else None
    before, after = View.of(x.shape), View.of(tensor.shape)
    pixels, channels = prod(tensor.shape[1:-1]), tensor.shape[-1]
    if len(x.shape) < 2 or pixels not in (1, before.pixels) or (pixels > 1 and not after.batched):
        return None
    over_pixels = pixels < before.pixels or not after.batched
    return Reach(not after.batched, over_pixels, channels < before.channels or not over_pixels)


def lower_reduction(builder: Builder, tensor: Tensor, op: ops.Sum | ops.Max) -> None:
    (x,), reach = tensor.inputs, reach_of(tensor)
    assert reach
    largest, out = isinstance(op, ops.Max), builder.output(tensor)
    code = Assembler(builder, View.of(x.shape))
    source = code.compute(x)
    if not source.step:  # one number, which the reductions need in a register
        source = code.emit(FUNCTIONS.index("copy"), code.register(), source)

    if reach.pixels:
        per_image, width = not reach.images, whole_vectors(x.channels)
        segments = builder.capacity if per_image else 1
        groups = max(
            -(-builder.tasks(code.cycles(), code.rows) // segments),
            -(-code.rows // segments // LONGEST_SUM),
        )
        if builder.facts.rounds and per_image:
            groups = -(-code.space.pixels // EVEN_SUM)
        for count in (groups, 1) if groups > 1 else (1,):
            totals = View(0, count, x.channels, width, per_image)
            is_last = count == 1 and not reach.channels
            totals = (
                out
                if is_last
                else replace(totals, address=builder.buffer(segments * count * width))
            )
            code.emit(Action.REDUCE_COLUMNS, code.in_memory(totals), source)
            code.finish("reduce", count, per_image, largest)
            code = Assembler(builder, totals)
            source = code.read(totals)
    if reach.channels:
        code.emit(Action.REDUCE_ROWS, replace(code.in_memory(out), moving=0), source)
        code.finish("reduce", largest=largest)
