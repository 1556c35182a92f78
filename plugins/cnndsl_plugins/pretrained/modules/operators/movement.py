"""Operators that rearrange, join, pick or pad values."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from cnndsl_plugins.pretrained.modules.call import (
    Call,
    Fixed,
    Translator,
    applied,
    merged,
    places,
    pointwise,
    require,
)
from cnndsl_plugins.pretrained.modules.operators.arithmetic import stretched, with_constant
from cnndsl_plugins.pretrained.modules.views import View, channels_last

# Picking parts is written as a `concat`, which stays readable only so far.
_MOST_PARTS = 64
_PAD_MODES = {"constant": "zeros", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
RESHAPES = (
    *("view", "view_as", "_unsafe_view", "reshape", "reshape_as"),
    *("flatten", "unflatten", "squeeze", "unsqueeze"),
)


def swapped(x: View, first: int, second: int) -> View:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return x.permuted(order)


def part(x: View, axis: int, start: int, stop: int) -> View:
    if (start, stop) == (0, x.shape[axis]):
        return x
    layout = x.layout([axis])
    is_spatial = 2 <= axis < x.rank <= 5 and layout == channels_last(x.rank)
    if is_spatial and 2 * (stop - start) > x.shape[axis]:  # a trim, which fits any size
        edges = (start, x.shape[axis] - stop)
        size = tuple(edge * (each == axis) for edge in edges for each in layout[:-1])
        return applied("crop", x, layout, size=size)
    return applied("slice", x, layout, start=start, stop=stop, axis=places(layout, [axis]))


def as_branch(constant: Fixed, beside: View) -> View:
    """Every branch starts from the input, so a constant is zero times a part of it, plus itself."""
    for axis, size in enumerate(constant.shape):
        beside = part(beside, axis, 0, size if size <= beside.shape[axis] else 1)
    return with_constant("shift", pointwise("rescale", beside, factor=0.0), constant)


def joined(parts: Sequence[View | Fixed], axis: int) -> View:
    require(len(parts) <= 1000, "it joins more than 1,000 parts")
    first = next(each for each in parts if isinstance(each, View))
    filled = [each for each in parts if prod(each.shape)]
    views = [each if isinstance(each, View) else as_branch(each, first) for each in filled]
    if len(views) == 1:
        return views[0]
    layout = first.layout([axis])
    return merged("concat", views, layout, axis=places(layout, [axis]))


def picked(x: View, axis: int, positions: Sequence[int]) -> View:
    require(len(positions) > 0, "it leaves nothing")
    steps, layout = np.diff(positions), x.layout([axis])
    if len(set(steps)) == 1 and steps[0] > 1 and axis in layout[:-1] and len(layout) <= 4:
        # Every nth line is what a window of one pixel sees.
        x = part(x, axis, positions[0], x.shape[axis])
        stride = tuple(int(steps[0]) if each == axis else 1 for each in layout[:-1])
        x = applied("maxpool", x, layout, size=(1,) * len(stride), stride=stride)
        return part(x, axis, 0, len(positions))
    ends = [0, *(np.flatnonzero(steps != 1) + 1).tolist(), len(positions)]
    require(len(ends) <= _MOST_PARTS + 1, f"it picks more than {_MOST_PARTS} separate parts")
    return joined(
        [part(x, axis, positions[a], positions[b - 1] + 1) for a, b in pairwise(ends)], axis
    )


def slice_(call: Call) -> View:
    every = range(call.x.shape[call.axis()])
    return picked(call.x, call.axis(), every[call["start"] : call["end"] : call["step"]])


def select(call: Call) -> View:
    indices = call["index"]
    require(not isinstance(indices, View), "its indices depend on the input")
    wanted = indices.tensor.ravel().tolist() if isinstance(indices, Fixed) else [indices]
    every = range(call.x.shape[call.axis()])
    return picked(call.x, call.axis(), [every[each] for each in wanted]).reshaped(call.shape)


def index(call: Call) -> View:
    given = {axis: each for axis, each in enumerate(call["indices"]) if each is not None}
    require(len(given) == 1, "it indexes several axes at once")
    ((axis, indices),) = given.items()
    require(not isinstance(indices, Fixed) or indices.tensor.dtype.itemsize > 1, "it takes a mask")
    arguments = {"self": call.x, "dim": axis, "index": indices}
    return select(Call(call.name, arguments, call.shapes, call.stages))


def split(call: Call) -> list[View]:
    axis, drops_axis = call.axis(), call.name == "unbind"
    ends = accumulate((1 if drops_axis else shape[axis] for shape in call.shapes), initial=0)
    parts = zip(pairwise(ends), call.shapes, strict=True)
    return [part(call.x, axis, *bounds).reshaped(shape) for bounds, shape in parts]


def unfold(call: Call) -> View:
    """Each window becomes a last axis."""
    x, axis, size = call.x, call.axis("dimension"), call["size"]
    starts = range(0, x.shape[axis] - size + 1, call["step"])
    y = picked(x, axis, [start + at for start in starts for at in range(size)])
    y = y.reshaped((*x.shape[:axis], len(starts), size, *x.shape[axis + 1 :]))
    return y.permuted([*range(axis + 1), *range(axis + 2, y.rank), axis + 1])


def flip(call: Call) -> View:
    x = call.x
    for axis in call["dims"]:
        x = picked(x, axis % x.rank, range(x.shape[axis])[::-1])
    return x


def roll(call: Call) -> View:
    x = call.x
    require(call["dims"], "it names no axis")
    for shift, axis in zip(call["shifts"], call["dims"], strict=True):
        x = picked(x, axis % x.rank, np.roll(range(x.shape[axis]), shift).tolist())
    return x


def pad(call: Call) -> View:
    x, mode, value = call.x, _PAD_MODES[call["mode"] or "constant"], float(call["value"] or 0)
    amounts = zip(call["pad"][::2], call["pad"][1::2], strict=True)
    edges = dict(zip(reversed(range(x.rank)), amounts, strict=False))
    for axis, (before, after) in edges.items():
        x = part(x, axis, max(-before, 0), x.shape[axis] + min(after, 0))
    edges = {axis: (max(a, 0), max(b, 0)) for axis, (a, b) in edges.items() if max(a, b) > 0}
    if not edges:
        return x
    is_border = x.shape[0] == 1 and x.rank <= 5 and min(edges) >= 2
    plain = mode == "zeros" and not value
    require(is_border or plain, "only a feature map's border takes anything but zeros")
    layout = x.layout(edges) if plain else channels_last(x.rank)
    if len(layout) == 1:  # a vector has no border
        tall = x.reshaped((1, *x.shape))
        y = applied("pad", tall, (0, layout[0] + 1), size=(0, 0), channels=edges[layout[0]])
        return y.reshaped(y.shape[1:])
    size = tuple(edges.get(axis, (0, 0))[side] for side in (0, 1) for axis in layout[:-1])
    channels = edges.get(layout[-1], (0, 0))
    return applied("pad", x, layout, size=size, mode=mode, value=value, channels=channels)


OPERATORS: dict[str, Translator] = {
    **dict.fromkeys(RESHAPES, lambda call: call.x.reshaped(call.shape)),
    **dict.fromkeys(("expand", "expand_as"), lambda call: stretched(call.x, call.shape)),
    **dict.fromkeys(("split", "split_with_sizes", "chunk", "unbind"), split),
    **dict.fromkeys(("select", "index_select"), select),
    **dict.fromkeys(("pad", "constant_pad_nd"), pad),
    "permute": lambda call: call.x.permuted(call["dims"]),
    "transpose": lambda call: swapped(call.x, call["dim0"], call["dim1"]),
    "t": lambda call: swapped(call.x, 0, -1),
    "cat": lambda call: joined(call["tensors"], call["dim"] % len(call.shape)),
    "slice": slice_,
    "index": index,
    "unfold": unfold,
    "flip": flip,
    "roll": roll,
    "pixel_shuffle": lambda call: call.on_map("pixelshuffle", scale=call["upscale_factor"]),
    "pixel_unshuffle": lambda call: call.on_map("pixelunshuffle", scale=call["downscale_factor"]),
    "channel_shuffle": lambda call: call.on_map("channelshuffle", groups=call["groups"]),
}
