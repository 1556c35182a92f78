"""Lowers the ops that treat each channel by itself: depthwise filters, pooling and resampling."""

from dataclasses import asdict, replace
from functools import reduce

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Tensor
from cnndsl_plugins.numba_backend.arguments.images import WINDOW_PIXELS, Windows, window_kernel
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE, Precision, Storage
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.formulas import LONGEST_SUM
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import line_table, pixel_table
from cnndsl_plugins.numba_backend.lowering.sliding.lanes import (
    filter_steps,
    packed_filters,
    takes_narrow_filters,
)
from cnndsl_plugins.numba_backend.lowering.sliding.sub_convolution import epilogue_of
from cnndsl_plugins.numba_backend.lowering.sliding.window_tables import (
    by_tap,
    even_parts,
    in_pieces,
    require_tables,
    sources_of,
)
from cnndsl_plugins.numba_backend.machine import CORE_CACHE, LANES, vectors_in, whole_vectors
from cnndsl_plugins.numba_backend.passes.fused_ops import (
    HALVING,
    Convolution,
    FilterGradient,
    size_of,
)


def lower_depthwise(builder: Builder, tensor: Tensor, op: Convolution) -> None:
    x, filters, bias = tensor.inputs
    order = -1 if op.transposed else 1  # so that taps read from left to right

    sources = sources_of(op.window, tensor, op.transposed)
    is_regular = not op.transposed or op.window.columns.stride == 1
    storage, columns = builder.storage(x), sources[-1][:, ::order]
    is_narrow = takes_narrow_filters(builder.constants, tensor, op, storage)
    kernel, pieces, taps = in_pieces(
        "depthwise", op.window, columns, is_regular, is_narrow or storage == WIDE
    )
    held = storage if is_narrow and kernel.endswith("square") else WIDE

    def pack(values: Array) -> Array:
        rows = values[..., ::order].reshape(len(values), -1, values.shape[-1]).transpose(1, 2, 0)
        spare = (-len(rows) % held.per_lane, taps - rows.shape[1], -len(values) % LANES)
        rows = np.pad(rows, [(0, each) for each in spare])
        return np.moveaxis(rows.reshape(-1, held.per_lane, *rows.shape[1:]), 1, -1)

    arguments, kernels = _forward(builder, tensor, sources, pieces)
    arguments.column_taps = taps
    arguments.weights = packed_filters(builder, filters, ("depthwise", order, taps), pack, held)
    if held.element.is_integer:
        arguments.scales = builder.constants.keep(
            (filters, storage),
            lambda: builder.constants.pool.placed(
                filter_steps(builder.constants, filters) * np.float32(storage.scale)
            ),
        )
    epilogue = epilogue_of(op, builder.per_channel(bias, x.channels))
    arguments = replace(arguments, **asdict(epilogue) | storage.fields("x"))
    title = held.element.titled("depthwise")
    builder.add(
        kernels.kernel(kernel), arguments, _tasks(builder, arguments), title, op.macs(tensor)
    )


def lower_depthwise_gradient(builder: Builder, tensor: Tensor, op: FilterGradient) -> None:
    x, grad = tensor.inputs
    sources, width = sources_of(op.window, grad), whole_vectors(x.channels)
    kernel, pieces, taps = in_pieces(
        "depthwise_gradient", op.window, sources[-1], may_be_square=False
    )
    arguments = _arguments(builder, x, builder.view(grad), sources, pieces)
    arguments.column_taps, floats = taps, arguments.row_taps * taps * width
    terms = builder.capacity * arguments.down * len(pieces)
    parts = max(_tasks(builder, arguments), terms // LONGEST_SUM)
    arguments.result = builder.buffer(parts * floats)
    builder.add(kernel, arguments, parts, "depthwise gradient", op.macs(tensor))
    sums = np.arange(floats).reshape(-1, taps, width)[:, : op.window.columns.size, : x.channels]
    target = builder.output(tensor).address
    builder.gather(arguments.result, sums.transpose(2, 0, 1), target, parts=parts, part_step=floats)


def always_sees_a_pixel(tensor: Tensor, op: ops.MaxPool) -> bool:
    """False only for a dilated window whose every tap is on padding."""
    sources = zip(sources_of(op.window, tensor), size_of(tensor.inputs[0].shape), strict=True)
    return all((pixel_table(each, length).max(axis=1) >= 0).all() for each, length in sources)


def lower_max_pool(builder: Builder, tensor: Tensor, op: ops.MaxPool) -> None:
    (x,) = tensor.inputs
    sources, width = sources_of(op.window, tensor), x.size[-1]
    # Looking at a pixel twice changes no maximum, so taps on padding look at a real one again.
    if op.window.columns.dilation > 1:
        inside = pixel_table(sources[-1], width)
        sources[-1] = np.where(inside < 0, inside.max(axis=1, keepdims=True), inside)
    kernel, pieces, _ = in_pieces("max_pool", op.window, sources[-1])
    arguments, kernels = _forward(builder, tensor, sources, pieces.clip(0, width - 1))
    builder.add(kernels.kernel(kernel), arguments, _tasks(builder, arguments), "max pool")


def lower_max_pool_gradient(builder: Builder, tensor: Tensor, op: ops.MaxPoolGradient) -> None:
    x, grad = tensor.inputs
    if builder.view(x).stride < whole_vectors(x.channels):  # the result is laid out alike
        builder.copy(builder.view(x), builder.placement.put(x, builder.temporary(x.shape)))
    sources = sources_of(op.window, grad)
    arguments = _arguments(builder, x, builder.view(grad), sources)
    arguments.tiles_exactly = all(
        np.array_equal(each.ravel(), np.arange(length))
        for each, length in zip(sources, size_of(x.shape), strict=True)
    )
    arguments.result = builder.buffer(builder.capacity * builder.view(x).image)
    builder.placement.put(tensor, replace(builder.view(x), address=arguments.result))
    tasks = _tasks(builder, arguments)
    arguments.parts = max(-(-tasks // builder.capacity), 4 * builder.view(x).image // CORE_CACHE)
    parts = even_parts(sources, size_of(x.shape), arguments.parts)
    arguments.part_table = builder.constants.table(parts * [*[arguments.x_stride] * 2, 1, 1])
    builder.add("max_pool_gradient", arguments, tasks, "max pool gradient")


def lower_unpooled(builder: Builder, tensor: Tensor) -> None:
    pooled, grad = tensor.inputs
    arguments = _arguments(builder, grad, builder.view(grad), sources_of(HALVING, grad))
    out = builder.placement.put(tensor, builder.temporary(tensor.shape))
    arguments.x_pixels, arguments.x_width = out.pixels, tensor.width
    arguments.argmax, arguments.result = builder.placement.argmax(pooled), out.address
    builder.add("unpool", arguments, _tasks(builder, arguments))


def lower_resampling(builder: Builder, tensor: Tensor, op: ops.Resampling) -> None:
    (x,) = tensor.inputs
    if isinstance(op, ops.Sliding):
        require_tables(op.window, tensor)
    taps = [op.taps(axis, length) for axis, length in enumerate(x.size)]
    taps = [(np.zeros((1, 1), int), np.ones((1, 1))), *taps] if x.dims == 1 else taps
    sources = [np.where(shares != 0, positions, -1) for positions, shares in taps]
    *row_shares, column_shares = (shares for _, shares in taps)
    arguments, kernels = _forward(builder, tensor, sources, by_tap(sources[-1]))
    arguments.row_shares = builder.constants.floats(reduce(np.kron, row_shares))
    arguments.column_shares = builder.constants.floats(by_tap(column_shares))
    kernel = kernels.kernel(window_kernel("resample"))
    builder.add(kernel, arguments, _tasks(builder, arguments), "resample")


def _forward(
    builder: Builder, tensor: Tensor, sources: list[Array], pieces: Array
) -> tuple[Windows, Precision]:
    """These kernels sum in float32, but read and write narrow tensors as they lie."""
    x, out = tensor.inputs[0], builder.output(tensor, narrow=True)
    storage = builder.storage(x)
    return _arguments(builder, x, out, sources, pieces, storage), storage.kernels


def _arguments(
    builder: Builder,
    x: Tensor,
    y: View,
    sources: list[Array],
    pieces: Array | None = None,
    storage: Storage = WIDE,
) -> Windows:
    view, (*height, width), columns = builder.view(x, storage), size_of(x.shape), sources[-1]
    rows = line_table(sources[:-1], height, width * view.stride)
    shares = len(rows) * -(-len(columns) // WINDOW_PIXELS) * vectors_in(x.channels)
    largest = max(view.image, y.image)
    fetches = storage == y.storage == WIDE and largest < len(rows) * CORE_CACHE // 8  # of a line
    fetches = fetches and builder.is_large(builder.capacity * largest)
    return Windows(
        x_share=-(-view.image // shares) * fetches,
        y_share=-(-y.image // shares) * fetches,
        **storage.fields("x"),
        **y.storage.fields("out"),
        x=view.address,
        x_stride=view.stride,
        x_pixels=view.pixels,
        rows=builder.constants.table(rows),
        columns=builder.constants.table(
            pixel_table(columns if pieces is None else pieces, width, view.stride)
        ),
        y=y.address,
        y_stride=y.stride,
        y_pixels=y.pixels,
        down=len(rows),
        across=len(columns),
        vectors=vectors_in(x.channels),
        zeros=builder.constants.zeros(view.image - (width - 1) * view.stride, storage),
        row_taps=rows.shape[1],
        column_taps=columns.shape[1],
    )


def _tasks(builder: Builder, sweep: Windows) -> int:
    pixels = builder.capacity * sweep.down * sweep.across
    return builder.tasks(pixels * sweep.vectors * (sweep.row_taps * sweep.column_taps + 4), pixels)
