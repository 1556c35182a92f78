"""Lowers reshapes, slices and concats, which mostly need no step at all."""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from cnndsl import ops
from cnndsl.memory import require_memory
from cnndsl.ops import Array, Program, Tensor
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import View, is_thin
from cnndsl_plugins.numba_backend.machine import LANES
from cnndsl_plugins.numba_backend.passes.fused_ops import Moved, Repeated


def gather_into(
    builder: Builder, source: int, source_image: int, offsets: Array, target: View
) -> None:
    """Fill `target`, a buffer of its own, from these offsets into each image of `source`."""
    # The table is made, sorted and stored, and the target is as large again.
    require_memory(16 * target.pixels * target.stride, "moving this image", "use a smaller input")
    table = np.full((target.pixels, target.stride), -1, np.int32)
    table[:, : target.channels] = offsets.reshape(target.pixels, -1)
    builder.gather(source, table, target.address, source_image if target.batched else None)


def lower_moved(builder: Builder, tensor: Tensor, op: Moved) -> None:
    (x,) = tensor.inputs
    source, wanted = builder.found(x), View.of(tensor.shape)
    offsets = op.evaluate(source.offsets(x.shape) + 1) - 1
    first = int(offsets.flat[0])
    # The same memory, seen as fewer channels, or as more or fewer pixels.
    stride, rest = divmod(source.pixels * source.stride, wanted.pixels)
    alias = replace(
        source.channels_from(first, wanted.channels), pixels=wanted.pixels, stride=stride
    )
    fits = not rest and 0 <= first <= stride - wanted.channels
    # A slice of a weight is copied, since an update could overwrite it in place while it is read.
    if (
        fits
        and (source.batched or wanted.channels == source.channels)
        and np.array_equal(offsets, alias.offsets(tensor.shape) + first)
    ):
        builder.placement.put(tensor, alias)
    else:
        target = builder.placement.put(tensor, builder.temporary(tensor.shape, is_thin(tensor)))
        if source.storage != WIDE:
            source = builder.view(x)
            offsets = op.evaluate(source.offsets(x.shape) + 1) - 1
        gather_into(builder, source.address, source.image, offsets, target)


def repeats_whole_images(tensor: Tensor, op: Repeated) -> bool:
    return tensor.dims > 0 and tensor.inputs[0].shape == tensor.shape[1:]


def lower_repeated(builder: Builder, tensor: Tensor, op: Repeated) -> None:
    image = View.of(tensor.shape, builder.view(tensor.inputs[0]).address, dense=True)
    builder.copy(replace(image, batched=False), builder.output(tensor))


def joins_natively(tensor: Tensor, op: ops.Concat) -> bool:
    return tensor.batched and op.axis in (1, len(tensor.shape) - 1)


def find_concat_slices(program: Program) -> dict[Tensor, tuple[Tensor, int]]:
    """The tensors that can be written straight into their slice of a concat."""
    concat_slices: dict[Tensor, tuple[Tensor, int]] = {}
    for tensor in reversed(program.tensors):
        joins_channels = tensor.op == ops.Concat(len(tensor.shape) - 1)
        if joins_channels and tensor.batched and tensor.dtype == ops.FLOAT32:
            whole, base = concat_slices.get(tensor, (tensor, 0))
            ends = accumulate(each.channels for each in tensor.inputs)
            for part, end in zip(tensor.inputs, ends, strict=True):
                start = end - part.channels
                # Kernels write whole vectors, which must not spill into the next part.
                if start % LANES == 0 and (end % LANES == 0 or end == tensor.channels):
                    concat_slices.setdefault(part, (whole, base + start))
    return concat_slices


def lower_concat(builder: Builder, tensor: Tensor, op: ops.Concat) -> None:
    out, start = builder.output(tensor, narrow=True), 0
    for part in tensor.inputs:
        source = builder.found(part)
        target = replace(out, address=out.address + start)
        if source.address != target.address:
            builder.copy(source, target)
        start += source.channels if op.axis == len(tensor.shape) - 1 else source.pixels * out.stride
