"""Operators that rearrange, join or pick values."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from cnndsl.importing import require
from cnndsl.importing.operators.arithmetic import stretched
from cnndsl.importing.operators.movement import joined, part, picked
from cnndsl.importing.operators.views import View
from cnndsl_plugins.onnx_format.reading.call import MIXES_SAMPLES, Call, Translator

_NOT_FIRST = "it does not keep the batch as the first axis"
_LARGE_BATCH = 2**16  # below what exporters write for "to the end"


def _reshaped(call: Call, shape: Sequence[int]) -> View:
    require(prod(shape) == prod(call.shape), "the new shape does not hold the input")
    require(shape and shape[0] == call.context.batch, _NOT_FIRST)
    return call.reshape(call.x, shape[1:])


def reshape(call: Call) -> View:
    old, shape = call.shape, call.sizes(1)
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


def flatten(call: Call) -> View:
    old, axis = call.shape, call.get("axis", 1)
    require(old[:axis] or call.context.fixed_batch, _NOT_FIRST)
    return _reshaped(call, (prod(old[:axis]), prod(old[axis:])))


def squeeze(call: Call) -> View:
    ones = [axis for axis, size in enumerate(call.shape) if axis and size == 1]
    # With no axes, a batch of one would go too. Exporters mean it to stay.
    gone = {call.axis(axis) for axis in call.option("axes", 1) or ones}
    return _reshaped(call, [size for at, size in enumerate(call.shape) if at not in gone])


def unsqueeze(call: Call) -> View:
    shape, axes = list(call.shape), np.ravel(call.option("axes", 1)).tolist()
    for axis in sorted(call.axis(axis, len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return _reshaped(call, shape)


def transpose(call: Call) -> View:
    perm = tuple(call.get("perm") or reversed(range(call.x.rank)))
    require(sorted(perm) == list(range(call.x.rank)), "its `perm` does not list every axis")
    require(perm[0] == 0, _NOT_FIRST)
    return call.x.permuted(perm)


def concat(call: Call) -> View:
    parts = list(map(call.view, range(len(call.inputs))))
    require(len({each.rank for each in parts}) == 1, "its inputs differ in their number of axes")
    return joined(parts, call.axis(call.get("axis")))


def slice_(call: Call) -> View:
    starts, ends = call.option("starts", 1), call.option("ends", 2)
    axes = call.option("axes", 3) or range(len(starts))
    y = call.x
    for axis, start, end, step in zip(
        axes, starts, ends, call.option("steps", 4) or [1] * len(starts), strict=True
    ):
        length = (call.context.fixed_batch or _LARGE_BATCH, *y.shape[1:])[axis]
        positions = range(length)[max(start, -length) : end : step]
        if positions != range(length):
            y = picked(y, call.axis(axis), positions)
    return y


def split(call: Call) -> list[View]:
    axis, count = call.axis(call.get("axis", 0)), len(call.node.output)
    length = call.shape[axis]
    sizes = call.option("split", 1) or [-(-length // count)] * count
    bounds = pairwise(min(end, length) for end in accumulate(sizes, initial=0))
    return [part(call.x, axis, start, stop) for start, stop in bounds]


def _as_strided(call: Call) -> View:
    """PyTorch writes `as_strided` as a Gather from the whole batch, laid out in one row."""
    indices, size = np.asarray(call.inputs[1]), prod(call.x.shape)
    batches = {call.context.batch: indices}
    if not call.context.fixed_batch:
        batches[2] = call.context.with_larger_batch.get(call.node.input[1], indices)
    for batch, each in batches.items():
        fits = each.shape == (batch, *indices.shape[1:]) and each.size == batch * size
        require(fits and np.array_equal(each.ravel(), np.arange(each.size)), MIXES_SAMPLES)
    return call.reshape(call.x, indices.shape[1:])


def gather(call: Call) -> View:
    if call.node.input[0] in call.context.unravelled:
        return _as_strided(call)
    axis, indices = call.axis(call.get("axis", 0)), call.constant(1)
    positions = [range(call.shape[axis])[index] for index in indices.ravel().tolist()]
    y = picked(call.x, axis, positions)
    return call.reshape(y, (*call.shape[1:axis], *indices.shape, *call.shape[axis + 1 :]))


def expand(call: Call) -> View:
    shape = np.broadcast_shapes(tuple(call.sizes(1)), call.shape)
    require(len(shape) == call.x.rank and shape[0] == call.context.batch, MIXES_SAMPLES)
    return stretched(call.x, (1, *shape[1:]))


def depth_to_space(call: Call) -> View:
    x, block = call.x, call.get("blocksize")
    require(x.rank == 4, "its input is not an image")
    require(block >= 1 and call.get("mode", "DCR") in ("DCR", "CRD"), "its attributes are unknown")
    spreads, (_, channels, height, width) = call.node.op_type == "DepthToSpace", x.shape
    if call.get("mode") == "CRD":
        return x.on_map("pixelshuffle" if spreads else "pixelunshuffle", scale=block)
    if spreads:
        parts = x.reshaped((block, block, channels // block**2, height, width))
        shape = (1, channels // block**2, height * block, width * block)
        return parts.permuted((2, 3, 0, 4, 1)).reshaped(shape)
    parts = x.reshaped((channels, height // block, block, width // block, block))
    shape = (1, channels * block**2, height // block, width // block)
    return parts.permuted((2, 4, 0, 1, 3)).reshaped(shape)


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
