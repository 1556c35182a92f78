"""Operators that rearrange, join, pick or pad values."""

from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from cnndsl.importing import require
from cnndsl.importing.operators.arithmetic import Constant, stretched
from cnndsl.importing.operators.movement import joined, padded, part, picked
from cnndsl.importing.operators.views import View
from cnndsl_plugins.pretrained.from_torch.call import Call, Translator

_PAD_MODES = {"constant": "zeros", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_RESHAPES = "view view_as _unsafe_view reshape reshape_as flatten unflatten squeeze unsqueeze"


def slice_(call: Call) -> View:
    every = range(call.x.shape[call.axis()])
    return picked(call.x, call.axis(), every[call["start"] : call["end"] : call["step"]])


def select(call: Call) -> View:
    indices = call["index"]
    require(not isinstance(indices, View), "its indices depend on the input")
    wanted = indices.array.ravel().tolist() if isinstance(indices, Constant) else [indices]
    every = range(call.x.shape[call.axis()])
    return picked(call.x, call.axis(), [every[each] for each in wanted]).reshaped(call.shape)


def index(call: Call) -> View:
    given = {axis: each for axis, each in enumerate(call["indices"]) if each is not None}
    require(len(given) == 1, "it indexes several axes at once")
    ((axis, indices),) = given.items()
    require(isinstance(indices, View) or indices.array.itemsize > 1, "it takes a mask")
    return select(replace(call, arguments={"self": call.x, "dim": axis, "index": indices}))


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
    amounts = zip(call["pad"][::2], call["pad"][1::2], strict=True)
    widths = dict(zip(reversed(range(call.x.rank)), amounts, strict=False))
    return padded(call.x, widths, _PAD_MODES[call["mode"] or "constant"], float(call["value"] or 0))


OPERATORS: dict[str, Translator] = {
    **dict.fromkeys(_RESHAPES.split(), lambda call: call.x.reshaped(call.shape)),
    **dict.fromkeys(("expand", "expand_as"), lambda call: stretched(call.x, call.shape)),
    **dict.fromkeys(("split", "split_with_sizes", "chunk", "unbind"), split),
    **dict.fromkeys(("select", "index_select"), select),
    **dict.fromkeys(("pad", "constant_pad_nd"), pad),
    "permute": lambda call: call.x.permuted(call["dims"]),
    "transpose": lambda call: call.x.swapped(call["dim0"], call["dim1"]),
    "t": lambda call: call.x.swapped(0, -1),
    "cat": lambda call: joined(call["tensors"], call["dim"] % len(call.shape)),
    "slice": slice_,
    "index": index,
    "unfold": unfold,
    "flip": flip,
    "roll": roll,
    "pixel_shuffle": lambda call: call.x.on_map("pixelshuffle", scale=call["upscale_factor"]),
    "pixel_unshuffle": lambda call: call.x.on_map("pixelunshuffle", scale=call["downscale_factor"]),
    "channel_shuffle": lambda call: call.x.on_map("channelshuffle", groups=call["groups"]),
}
