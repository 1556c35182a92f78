"""Receptive fields: which of the input's pixels stand behind each value of a layer.

Rows and columns are worked out apart, in one pass from the input to the outputs.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import gcd, lcm

import numpy as np

from cnndsl import limits, ops
from cnndsl.errors import LimitError
from cnndsl.network.network import Network
from cnndsl.ops import Array, Pair, Tensor

_REARRANGING = (ops.Reshape, ops.Transpose, ops.Slice)
# Composites that are known to keep to their own pixel need not be spelled out.
_PIXELWISE = (ops.BatchNorm, ops.LayerNorm, ops.LocalResponseNorm, ops.ChannelShuffle)
_LARGEST_STEP = Fraction(2**52)  # keeps positions finite under any number of strides


@dataclass(frozen=True)
class Extent:
    """The first and last input row behind each row of a tensor; or the same for columns.

    A row that reads only padding has `first` above `last`. Past the tensor's edge, the pattern
    repeats every `period` rows, and moves `step` input pixels per row.
    """

    first: Array
    last: Array
    step: Fraction = Fraction(1)
    period: int = 1

    def at(self, positions: Array, clipped: bool) -> tuple[Array, Array]:
        length = len(self.first)
        first, last = (each.take(positions, mode="clip") for each in (self.first, self.last))
        outside = np.nonzero((positions < 0) | (positions >= length))
        if clipped:
            first[outside], last[outside] = np.inf, -np.inf
            return first, last
        far = positions[outside]
        beyond = far - far.clip(0, length - 1)
        period = self.period if self.period <= length else 1
        jump = np.sign(beyond) * -(-abs(beyond) // period) * period
        shift = jump * float(self.step)
        first[outside], last[outside] = (
            self.first[far - jump] + shift,
            self.last[far - jump] + shift,
        )
        return first, last


def receptive_fields(network: Network) -> dict[str, Pair]:
    """Each layer's largest field, as height and width. Padding counts, so it may pass the input."""
    heights, widths = (
        {name: round(np.max(each.last - each.first)) + 1 for name, each in _extents(network, axis)}
        for axis in range(2)
    )
    return {name: (heights[name], widths[name]) for name in heights}


def cell_extents(network: Network) -> dict[str, tuple[Extent, Extent]]:
    """For each layer, the real pixels behind each of its rows and each of its columns."""
    rows, columns = (dict(_extents(network, axis, clipped=True)) for axis in range(2))
    return {name: (rows[name], columns[name]) for name in rows}


def _length(tensor: Tensor, axis: int) -> int:
    """A tensor that is no image is one cell."""
    return tensor.size[axis] if tensor.is_image else 1


def _require_few_taps(network: Network, axis: int) -> None:
    """Following a layer takes a step for each position of each tap of its window."""
    total = 0
    for node in network:
        taps = max(
            _length(out, axis)
            * (out.op.window[axis].size if isinstance(out.op, ops.Sliding) else 1)
            for out in node.program.tensors
        )
        total += taps
        if taps > limits.WINDOW_TAPS or total > limits.NETWORK_TAPS:
            raise LimitError(
                f"receptive fields are too much work from `{node.name}` on: a window's side times "
                f"its output's may be {limits.WINDOW_TAPS:,}, and {limits.NETWORK_TAPS:,} in all",
                "use a smaller input",
            )


def _extents(network: Network, axis: int, clipped: bool = False) -> Iterator[tuple[str, Extent]]:
    _require_few_taps(network, axis)
    pixels = np.arange(float(_length(network.input.program.inputs[0], axis)))
    live: dict[str, Extent] = {}
    readers = Counter(name for node in network for name in node.inputs)
    for node in network:
        given = [live[name] for name in node.inputs] or [Extent(pixels, pixels)]
        known: dict[Tensor, Extent | None] = dict(zip(node.program.inputs, given, strict=True))
        live[node.name] = _follow(node.program.outputs[0], known, axis, clipped) or given[0]
        yield node.name, live[node.name]
        for name in node.inputs:
            readers[name] -= 1
            if not readers[name]:
                del live[name]


def _follow(
    result: Tensor, known: dict[Tensor, Extent | None], axis: int, clipped: bool
) -> Extent | None:
    """Add every tensor behind `result` to `known`. One that reads no pixel has no extent."""
    for out in ops.in_order([result], stop=known):
        if out in known:
            continue
        op = out.op
        if isinstance(op, ops.Composite) and not (_has_reach(op) or isinstance(op, _PIXELWISE)):
            known[out] = _follow(op.expand(*out.inputs), known, axis, clipped)
            continue
        sources = [_before_rearranging(out)] if isinstance(op, _REARRANGING) else out.inputs
        parts = [
            _through(out, source, extent, axis, clipped)
            for source in sources
            if (extent := known[source])
        ]
        known[out] = _union(parts) if parts else None
    return known[result]


def _has_reach(op: ops.Op) -> bool:
    return type(op).reach is not ops.Op.reach


def _before_rearranging(tensor: Tensor) -> Tensor:
    while isinstance(tensor.op, _REARRANGING):
        tensor = tensor.inputs[0]
    return tensor


def _through(out: Tensor, source: Tensor, extent: Extent, axis: int, clipped: bool) -> Extent:
    """What `out` reads by way of `source`."""
    op, length = out.op, _length(out, axis)
    positions, ratio, gap = np.arange(length), Fraction(len(extent.first), length), 1
    if out.is_image and source.is_image and isinstance(op, _REARRANGING):
        first, last = _moved(out, source, axis)
    elif source.is_image and out.is_image and _has_reach(op) and source is out.inputs[0]:
        first, last = op.reach(out, axis, positions)
    elif ratio == 1:
        return extent
    else:
        first, last = np.zeros(length, int), np.full(length, len(extent.first) - 1)

    if isinstance(op, ops.ConvTranspose):
        slide = op.window[axis]
        ratio, gap = Fraction(1, slide.stride), slide.dilation // gcd(slide.dilation, slide.stride)
    elif isinstance(op, ops.Sliding):
        ratio, gap = Fraction(op.window[axis].stride), op.window[axis].dilation
    elif isinstance(op, ops.Pad | ops.Slice):
        ratio = Fraction(1)
    taps = first + np.arange(0, np.max(last - first) + 1, gap)[:, None]
    low, high = extent.at(np.minimum(taps, last), clipped)
    step = min(extent.step * ratio, _LARGEST_STEP)
    period = min((extent.period / ratio).numerator, length + 1)
    return Extent(low.min(axis=0), high.max(axis=0), step, period)


def _moved(out: Tensor, source: Tensor, axis: int) -> tuple[Array, Array]:
    """Send each value's row number through the rearranging, and see where it lands."""
    others = (0, 2 - axis, 3)
    numbers = np.expand_dims(np.arange(source.size[axis]), others)
    numbers = np.broadcast_to(numbers, (1, *source.shape[1:]))
    for tensor in ops.in_order([out], stop={source})[1:]:
        numbers = tensor.op.evaluate(numbers)
    return numbers.min(axis=others), numbers.max(axis=others)


def _union(parts: list[Extent]) -> Extent:
    if len(parts) == 1:
        return parts[0]
    return Extent(
        np.min([part.first for part in parts], axis=0),
        np.max([part.last for part in parts], axis=0),
        min(part.step for part in parts),
        lcm(*(part.period for part in parts)),
    )
