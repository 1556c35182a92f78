"""Operators that rearrange, join or pick values."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, product
from math import prod
from typing import get_args

import numpy as np

from cnndsl.importing import (
    Value,
    permuted,
)
from cnndsl.ops import Coordinates, Interpolate, Resize, Rounding, Sides
from cnndsl_plugins.onnx_format.reading.call import MIXES_SAMPLES, Call, Translator, require
from cnndsl_plugins.onnx_format.reading.operators.arithmetic import merged

# Picking parts is written as a `concat`, which stays readable only so far.
MOST_PARTS = 64
_NOT_FIRST = "it does not keep the batch as the first axis"
_LARGE_BATCH = 2**16  # below what exporters write for "to the end"


def _full_shape(call: Call) -> tuple[int, ...]:
    return call.context.batch, *call.x.sizes


def _reshaped(call: Call, shape: Sequence[int]) -> Value:
    require(prod(shape) == prod(_full_shape(call)), "the new shape does not hold the input")
    require(shape and shape[0] == call.context.batch, _NOT_FIRST)
    return call.reshape(call.x, tuple(shape[1:]))


def reshape(call: Call) -> Value:
    old, shape = _full_shape(call), call.sizes(1)
    if shape == [-1] and call.node.output[0] in call.context.only_gathered:
        call.context.unravelled.add(call.node.output[0])
        return call.x
    if not call.context.fixed_batch and call.node.input[1] not in call.context.with_larger_batch:
        require(shape[:1] != [1] or -1 not in shape, _NOT_FIRST)  # the -1 would take it in
    if not call.get("allowzero"):
        shape = [size or old[axis] for axis, size in enumerate(shape)]
    if shape.count(-1) == 1:
        shape[shape.index(-1)] = prod(old) // -prod(shape)
    return _reshaped(call, shape)


def flatten(call: Call) -> Value:
    old, axis = _full_shape(call), call.get("axis", 1)
    require(old[:axis] or call.context.fixed_batch, _NOT_FIRST)
    return _reshaped(call, (prod(old[:axis]), prod(old[axis:])))


def squeeze(call: Call) -> Value:
    ones = [axis for axis, size in enumerate(call.x.sizes, 1) if size == 1]
    # With no axes, a batch of one would go too. Exporters mean it to stay.
    gone = {call.axis(axis) for axis in call.option("axes", 1) or ones}
    return _reshaped(call, [size for at, size in enumerate(_full_shape(call)) if at not in gone])


def unsqueeze(call: Call) -> Value:
    shape, axes = list(_full_shape(call)), np.ravel(call.option("axes", 1)).tolist()
    for axis in sorted(call.axis(axis, len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return _reshaped(call, shape)


def transpose(call: Call) -> Value:
    perm = tuple(call.get("perm") or reversed(range(call.x.rank)))
    require(sorted(perm) == list(range(call.x.rank)), "its `perm` does not list every axis")
    require(perm[0] == 0, _NOT_FIRST)
    return Value(call.x.stage, permuted(call.x.order, perm))


def concat(call: Call) -> Value:
    parts = [each for each in call.inputs if isinstance(each, Value)]
    require(len(parts) == len(call.inputs), "it joins a constant")
    return merged(call, "concat", parts, call.get("axis"))


def _is_spatial(call: Call, x: Value, axis: int) -> bool:
    return call.is_map(x) and x.order[axis] != x.rank - 1


def _along(x: Value, axis: int, number: int, others: Sides) -> Sides:
    """`others`, with `number` for the spatial axis that ONNX calls `axis`."""
    return tuple(number if at == x.order[axis] else each for at, each in enumerate(others, 1))


def _part(call: Call, x: Value, axis: int, start: int, stop: int) -> Value:
    length, along = x.sizes[axis - 1], call.stage_axes([axis], x)
    if (start, stop) == (0, length):
        return x
    if _is_spatial(call, x, axis) and 0 <= start < stop <= length:
        none = (0,) * x.stage.dims
        edges = _along(x, axis, start, none) + _along(x, axis, length - stop, none)
        return call.apply("crop", x, size=edges)
    return call.apply("slice", x, start=start, stop=stop, axis=along)


def _as_resize(call: Call, x: Value, axis: int, positions: Sequence[int]) -> Value | None:
    """The nearest-pixel `resize` that picks these rows or columns, if there is one."""
    along, size = x.order[axis] - 1, _along(x, axis, len(positions), x.stage.shape[:-1])
    if np.array_equal(Resize(size).taps(along, x.sizes[axis - 1])[0][:, 0], positions):
        return call.apply("resize", x, size=size)
    for coordinates, rounding in product(
        ("asymmetric", *get_args(Coordinates)), get_args(Rounding)
    ):
        sources, _ = Interpolate(size, "nearest", coordinates, rounding).taps(
            along, x.sizes[axis - 1]
        )
        if np.array_equal(sources[:, 0], positions):
            return call.apply("resize", x, size=size, coordinates=coordinates, rounding=rounding)
    return None


def _picked(call: Call, x: Value, axis: int, positions: Sequence[int]) -> Value:
    require(len(positions) > 0, "it leaves nothing")
    steps, spatial, pixel = np.diff(positions), _is_spatial(call, x, axis), (1,) * x.stage.dims
    if spatial and len(set(steps)) == 1 and steps[0] > 1:
        # Every nth line is what a window of one pixel sees.
        x = _part(call, x, axis, positions[0], x.sizes[axis - 1])
        x = call.apply("maxpool", x, size=pixel, stride=_along(x, axis, int(steps[0]), pixel))
        return _part(call, x, axis, 0, len(positions))
    ends = [0, *(np.flatnonzero(steps != 1) + 1).tolist(), len(positions)]
    if spatial and len(ends) > 3 and (y := _as_resize(call, x, axis, positions)):
        return y
    require(len(ends) <= MOST_PARTS + 1, f"it picks more than {MOST_PARTS} separate parts")
    parts = [_part(call, x, axis, positions[a], positions[b - 1] + 1) for a, b in pairwise(ends)]
    return merged(call, "concat", parts, axis)


def slice_(call: Call) -> Value:
    starts, ends = call.option("starts", 1), call.option("ends", 2)
    axes = call.option("axes", 3) or range(len(starts))
    y = call.x
    for axis, start, end, step in zip(
        axes, starts, ends, call.option("steps", 4) or [1] * len(starts), strict=True
    ):
        length = (call.context.fixed_batch or _LARGE_BATCH, *y.sizes)[axis]
        positions = range(length)[max(start, -length) : end : step]
        if positions != range(length):
            require(len(positions) < 2**24, "its axis is too long")
            y = _picked(call, y, call.axis(axis), positions)
    return y


def split(call: Call) -> list[Value]:
    axis, count = call.axis(call.get("axis", 0)), len(call.node.output)
    length = call.x.sizes[axis - 1]
    sizes = call.option("split", 1) or [-(-length // count)] * count
    bounds = pairwise(min(end, length) for end in accumulate(sizes, initial=0))
    return [_part(call, call.x, axis, start, stop) for start, stop in bounds]


def _as_strided(call: Call) -> Value:
    """PyTorch writes `as_strided` as a Gather from the whole batch, laid out in one row."""
    indices, size = np.asarray(call.inputs[1]), prod(call.x.sizes)
    batches = {call.context.batch: indices}
    if not call.context.fixed_batch:
        batches[2] = call.context.with_larger_batch.get(call.node.input[1], indices)
    for batch, each in batches.items():
        fits = each.shape == (batch, *indices.shape[1:]) and each.size == batch * size
        require(fits and np.array_equal(each.ravel(), np.arange(each.size)), MIXES_SAMPLES)
    return call.reshape(call.x, indices.shape[1:])


def gather(call: Call) -> Value:
    if call.node.input[0] in call.context.unravelled:
        return _as_strided(call)
    axis, indices = call.axis(call.get("axis", 0)), call.constant(1)
    sizes = call.x.sizes
    positions = [range(sizes[axis - 1])[index] for index in indices.ravel().tolist()]
    y = _picked(call, call.x, axis, positions)
    return call.reshape(y, (*sizes[: axis - 1], *indices.shape, *sizes[axis:]))


def expand(call: Call) -> Value:
    return call.stretch(call.x, np.broadcast_shapes(tuple(call.sizes(1)), _full_shape(call)))


def depth_to_space(call: Call) -> Value:
    image, block = call.feature_map(), call.get("blocksize")
    require(image.dims == 2, "its input is not an image")
    require(block >= 1 and call.get("mode", "DCR") in ("DCR", "CRD"), "its attributes are unknown")
    spreads = call.node.op_type == "DepthToSpace"
    if call.get("mode") == "CRD":
        kind = "pixelshuffle" if spreads else "pixelunshuffle"
        return Value.feature_map(call.add(kind, image, scale=block))
    height, width, channels = image.shape
    if spreads:
        parts = (height, width, block, channels // block)
        shape = (height * block, width * block, channels // block**2)
    else:
        parts = (height // block, block, width // block, block * channels)
        shape = (height // block, width // block, channels * block**2)
    swapped = Value(Value.of(image).reshaped(parts).stage, (0, 1, 3, 2, 4))
    return Value.feature_map(swapped.reshaped(shape).stage)


OPERATORS: dict[str, Translator] = {
    "Reshape": reshape,
    "Flatten": flatten,
    "Squeeze": squeeze,
    "Unsqueeze": unsqueeze,
    "Transpose": transpose,
    "Concat": concat,
    "Slice": slice_,
    "Split": split,
    "Gather": gather,
    "Expand": expand,
    "DepthToSpace": depth_to_space,
    "SpaceToDepth": depth_to_space,
}
