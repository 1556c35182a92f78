"""Operators that pick, join or pad values."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, product
from math import prod
from typing import Any, get_args

import numpy as np

from cnndsl.importing.operators.arithmetic import Constant, with_constant
from cnndsl.importing.operators.views import View, channels_last, merged, places
from cnndsl.importing.stages import require
from cnndsl.ops import Coordinates, Interpolate, Resize, Rounding

# Picking parts is written as a `concat`, which stays readable only so far.
_MOST_PARTS = 64


def part(x: View, axis: int, start: int, stop: int) -> View:
    if (start, stop) == (0, x.shape[axis]):
        return x
    layout, length = x.layout([axis]), x.shape[axis]
    is_spatial = 2 <= axis < x.rank <= 5 and layout == channels_last(x.rank)
    # With three axes, a small part is more likely of a sequence's features than of a signal.
    if is_spatial and 0 <= start < stop <= length and (x.rank > 3 or 2 * (stop - start) > length):
        size = tuple(edge * (it == axis) for edge in (start, length - stop) for it in layout[:-1])
        return x.applied("crop", layout, size=size)
    return x.applied("slice", layout, start=start, stop=stop, axis=places(layout, [axis]))


def as_branch(constant: Constant, beside: View) -> View:
    """Every branch starts from the input, so a constant is zero times a part of it, plus itself."""
    for axis, size in enumerate(constant.shape):
        beside = part(beside, axis, 0, size if size <= beside.shape[axis] else 1)
    return with_constant("shift", beside.pointwise("rescale", factor=0.0), constant)


def joined(parts: Sequence[View | Constant], axis: int) -> View:
    first = next(each for each in parts if isinstance(each, View))
    filled = [each for each in parts if prod(each.shape)]
    views = [each if isinstance(each, View) else as_branch(each, first) for each in filled]
    if len(views) == 1:
        return views[0]
    layout = first.layout([axis])
    return merged("concat", views, layout, axis=places(layout, [axis]))


def _nearest_resizing(length: int, positions: Sequence[int]) -> dict[str, Any] | None:
    """The arguments of a `resize` that picks these positions, if one does."""
    size = (len(positions),)
    if np.array_equal(Resize(size).taps(0, length)[0][:, 0], positions):
        return {}
    for mapping, rounding in product(("asymmetric", *get_args(Coordinates)), get_args(Rounding)):
        sources, _ = Interpolate(size, "nearest", mapping, rounding).taps(0, length)
        if np.array_equal(sources[:, 0], positions):
            return {"coordinates": mapping, "rounding": rounding}
    return None


def picked(x: View, axis: int, positions: Sequence[int]) -> View:
    require(
        0 < len(positions) < 2**24, "its axis is too long" if positions else "it leaves nothing"
    )
    steps, layout = np.diff(positions), x.layout([axis])
    is_spatial = axis in layout[:-1] and len(layout) <= 4
    if is_spatial and steps.size and steps.min() == steps.max() > 1:
        # Every nth line is what a window of one pixel sees.
        x = part(x, axis, positions[0], x.shape[axis])
        stride = tuple(int(steps[0]) if each == axis else 1 for each in layout[:-1])
        x = x.applied("maxpool", layout, size=(1,) * len(stride), stride=stride)
        return part(x, axis, 0, len(positions))
    ends = [0, *(np.flatnonzero(steps != 1) + 1).tolist(), len(positions)]
    if is_spatial and ends[3:] and (how := _nearest_resizing(x.shape[axis], positions)) is not None:
        size = tuple(len(positions) if each == axis else x.shape[each] for each in layout[:-1])
        return x.applied("resize", layout, size=size, **how)
    require(len(ends) <= _MOST_PARTS + 1, f"it picks more than {_MOST_PARTS} separate parts")
    parts = [part(x, axis, positions[a], positions[b - 1] + 1) for a, b in pairwise(ends)]
    return joined(parts, axis)


def padded(x: View, widths: Mapping[int, tuple[int, int]], mode: str, value: float) -> View:
    """`widths` has what goes before and after each axis. A negative width crops."""
    for axis, (before, after) in widths.items():
        x = part(x, axis, max(-before, 0), x.shape[axis] + min(after, 0))
    edges = {axis: (max(a, 0), max(b, 0)) for axis, (a, b) in widths.items() if max(a, b) > 0}
    if not edges:
        return x
    # New channels can hold nothing but zeros.
    layout = x.layout(edges) if mode == "zeros" and not value else x.spatial_layout(edges)
    if len(layout) == 1:  # a vector has no border
        tall = x.with_rank(x.rank + 1)
        y = tall.applied("pad", (0, layout[0] + 1), size=(0, 0), channels=edges[layout[0]])
        return y.reshaped(y.shape[1:])
    size = tuple(edges.get(axis, (0, 0))[side] for side in (0, 1) for axis in layout[:-1])
    channels = edges.get(layout[-1], (0, 0))
    return x.applied("pad", layout, size=size, mode=mode, value=value, channels=channels)
