"""Cuts a convolution or dense layer into sub-convolutions, and picks the method for each."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product, zip_longest

from cnndsl.ops import Tensor
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE, Storage
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.sliding import direct, windows, winograd
from cnndsl_plugins.numba_backend.lowering.sliding.costs import best_method
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import Phase, padded_view, phases_of
from cnndsl_plugins.numba_backend.lowering.sliding.lanes import takes_narrow_filters
from cnndsl_plugins.numba_backend.lowering.sliding.packing import bands
from cnndsl_plugins.numba_backend.lowering.sliding.planar import PlanarConvolution
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import (
    SubConvolution,
    epilogue_of,
)
from cnndsl_plugins.numba_backend.machine import LANES
from cnndsl_plugins.numba_backend.passes.fused_ops import Convolution, Unpooled, size_of


def lower_convolution(builder: Builder, tensor: Tensor, op: Convolution) -> None:
    kept = [size - size % side for size, side in zip_longest(op.size, op.pool, fillvalue=1)]
    all_phases = [
        phases_of(slide, kept[axis], op.transposed) for axis, slide in enumerate(op.window)
    ]
    if any(
        isinstance(each.op, Unpooled) and each.inputs[0] is tensor
        for each in builder.facts.consumers(tensor)
    ):
        builder.placement.put(tensor, builder.temporary(tensor.shape))
        builder.placement.put_argmax(tensor, builder.temporary(tensor.shape).address)

    storage = _operand_storage(builder, tensor, op)
    if op.storage.precision not in ("float32", storage.precision):  # its kernels cannot round so
        exact = replace(op, storage=WIDE)
        lower_convolution(builder, unrounded := exact(*tensor.inputs), exact)
        builder.copy(builder.view(unrounded), builder.output(tensor, narrow=True))
    elif op.is_depthwise(tensor.inputs[1].shape):
        windows.lower_depthwise(builder, tensor, op)
    elif direct.is_transposed_dense(builder, tensor, op):
        direct.lower_transposed_dense(builder, tensor, op)
    elif planar := _planar(builder, tensor, op, [each[0] for each in all_phases], storage):
        planar.lower(builder)
    else:
        products = []  # each follows the steps that bring its operands
        for sub in _sub_convolutions(builder, tensor, op, all_phases, storage):
            method = best_method(builder, sub.band, sub.phases, sub.filters, storage, op.pool)
            if method.tiling:
                winograd.lower_winograd(builder, sub, method.tiling, method.on_the_fly)
            else:
                padded = padded_view(builder, sub.x, all_phases, storage)
                direct.lower_direct(builder, sub, padded, sub.key, sub.pack)
            products.append(len(builder.steps.records) - 1)
        if len(products) > 1 and builder.threads > 1:
            tasks = builder.tasks(builder.capacity * op.macs(tensor) / LANES, builder.threads)
            builder.steps.bundle(products, tasks)


def _operand_storage(builder: Builder, tensor: Tensor, op: Convolution) -> Storage:
    """How the kernel takes x, which settles the precision of its products."""
    x, filters, *_ = tensor.inputs
    if op.is_depthwise(filters.shape):
        return builder.storage(x)
    if op.precision == "int8" and takes_narrow_filters(
        builder.constants, tensor, op, builder.storage(x)
    ):
        return builder.storage(x)
    # A lane must hold two of a window's own values, since its neighbour could be NaN.
    is_dense = builder.placement.binding(x) and x.channels == 1 and not op.transposed
    has_pairs = filters.shape[1] > 1 or (
        is_dense and op.window.columns.extent == op.window.columns.size > 1
    )
    return Storage("bfloat16") if op.precision == "bfloat16" and has_pairs else WIDE


def _sub_convolutions(
    builder: Builder,
    tensor: Tensor,
    op: Convolution,
    all_phases: list[list[Phase]],
    storage: Storage,
) -> Iterator[SubConvolution]:
    x, filters, bias, *addends = tensor.inputs
    out, size = builder.output(tensor, narrow=True), size_of(tensor.shape, len(op.window))
    addend = builder.found(addends[0]) if addends else None
    if addend and addend.storage.precision != storage.precision:
        addend = builder.view(addends[0])
    biases = builder.per_channel(bias, tensor.channels)
    for band in bands(tensor.channels, x.channels, op.groups):
        start = band.outputs.start
        epilogue = epilogue_of(
            op,
            bias=biases + start,
            addend=addend.address + start if addend else 0,
            argmax=builder.placement.argmax(tensor, start),
        )
        if addend:
            epilogue = replace(epilogue, **addend.storage.fields("addend"))
        part = out.channels_from(start, len(band.outputs))
        step = addend.stride if addend else 0
        for axes in product(*all_phases):
            yield SubConvolution(
                x, filters, band, axes, part, size, epilogue, step, op.pool, storage
            )


def _planar(
    builder: Builder, tensor: Tensor, op: Convolution, phases: list[Phase], storage: Storage
) -> PlanarConvolution | None:
    """The convolution with pixels across the lanes, if that is possible and quicker."""
    x, filters, _, *addends = tensor.inputs
    has_phases = op.transposed and op.window.stride != (1, 1)
    if builder.facts.rounds or len(phases) > 2 or op.pool not in ((), (2, 2)):
        return None
    if op.groups > 1 or has_phases or addends or builder.placement.get(tensor):
        return None
    # A direct convolution that needs no border reads any layout.
    is_read_as_planes = bool(builder.facts.consumers(tensor)) and all(
        isinstance(each.op, Convolution)
        and each.op.groups == 1
        and not (each.op.transposed or any(each.op.window.pad))
        for each in builder.facts.consumers(tensor)
    )
    candidate = PlanarConvolution(tensor, op, *phases)
    (band,) = bands(tensor.channels, x.channels, 1)
    usual = best_method(builder, band, phases, filters, storage).cycles
    return candidate if builder.capacity * candidate.cycles(is_read_as_planes) < usual else None
