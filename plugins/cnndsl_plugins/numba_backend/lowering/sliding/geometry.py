"""Which input pixels each output reads, in the tables that kernels follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import gcd, prod

import numpy as np

from cnndsl.ops import Array, Pair, Sides, Slide, Tensor
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE, Storage
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import PaddedView, View
from cnndsl_plugins.numba_backend.passes.fused_ops import size_of


@dataclass(frozen=True)
class Phase:
    """Along one axis: outputs that all use the same taps, at the same distances."""

    targets: Array  # each output's position
    starts: Array  # the input position under its first tap
    taps: Array  # which of the filter's taps it uses
    stride: int  # from one start to the next
    dilation: int  # from one tap to the next

    @property
    def distances(self) -> Array:
        """Of each tap from the first."""
        return np.arange(len(self.taps)) * self.dilation

    @property
    def sources(self) -> Array:
        return self.starts[:, None] + self.distances


def phases_of(slide: Slide, outputs: int, transposed: bool = False) -> list[Phase]:
    """A convolution has one. A transposed one has as many as its stride."""
    if not transposed:
        targets = np.arange(outputs)
        starts = targets * slide.stride - slide.before
        return [Phase(targets, starts, np.arange(slide.size), slide.stride, slide.dilation)]
    dilation = slide.dilation // gcd(slide.stride, slide.dilation)
    found = []
    for phase in range(min(slide.stride, outputs)):
        reached = phase + slide.before - np.arange(slide.size) * slide.dilation
        taps = np.flatnonzero(reached % slide.stride == 0)[::-1]
        targets = np.arange(phase, outputs, slide.stride)
        first = reached[taps[0]] // slide.stride if len(taps) else 0
        found.append(Phase(targets, first + np.arange(len(targets)), taps, 1, dilation))
    return found


def pixel_table(positions: Array, length: int, step: int = 1) -> Array:
    """Positions along an axis as pixel offsets, and -1 for those outside it."""
    return np.where((positions >= 0) & (positions < length), positions * step, -1)


def line_table(positions: Sequence[Array], lengths: Sequence[int], step: int = 1) -> Array:
    """The same for lines, which all the axes but the last lead to.

    Each axis of the table runs over every combination of that axis of `positions`.
    """
    tables = list(map(pixel_table, positions, lengths))
    lines = tables[0]
    for table, length in zip(tables[1:], lengths[1:], strict=True):
        lines = np.kron(lines * length, np.ones_like(table)) + np.kron(np.ones_like(lines), table)
    return np.where(reduce(np.kron, [each >= 0 for each in tables]), lines * step, -1)


def by_pool(corners: Array, pool: Sides) -> Array:
    """(image, …, row, column), reordered so that the pixels of each pool follow one another."""
    height, width = pool[-2:]
    return corners.reshape(-1, height, corners.shape[-1] // width, width).swapaxes(1, 2)


def unbordered(builder: Builder, x: Tensor) -> PaddedView:
    """`x` wherever it already lies, even in the caller's array."""
    binding = builder.placement.binding(x)
    if binding and binding.scale is None:
        return PaddedView.of(binding.view, size_of(x.shape))
    return padded_view(builder, x, [[] for _ in size_of(x.shape)])


def padded_view(
    builder: Builder, x: Tensor, all_phases: Sequence[Sequence[Phase]], storage: Storage = WIDE
) -> PaddedView:
    """`x` with all the border that each axis's phases read."""
    inner = size_of(x.shape, len(all_phases))
    before, after = zip(*map(_overhang, all_phases, inner), strict=True)
    key = (x, before, after, storage)
    if padded := builder.placement.padded(key):
        return padded
    binding = builder.placement.binding(x)
    if binding and binding.storage not in (WIDE, storage):
        binding = None
    if not binding and not any(before + after):
        planes = builder.placement.padded(x) if storage == WIDE else None
        return planes or PaddedView.of(builder.view(x, storage), inner)

    origin = binding or builder.found(x)
    source = origin if isinstance(origin, View) else origin.view
    size, stride = tuple(map(sum, zip(before, inner, after, strict=True))), source.stride
    address = builder.buffer(builder.capacity * prod(size) * stride, storage)
    view = View(address, prod(size), source.channels, stride, True, storage)
    gap = stride - source.channels
    positions = [np.arange(side) - edge for side, edge in zip(size[:-1], before, strict=False)]
    builder.copy(
        origin,
        view,
        lines=prod(size[:-1]),
        sources=builder.constants.table(line_table(positions, inner[:-1])),
        length=inner[-1] * stride - gap,
        source_line=inner[-1] * stride,
        target_line=size[-1] * stride,
        before=before[-1] * stride,
        after=after[-1] * stride + gap,
    )
    return builder.placement.put_padded(key, PaddedView.of(view, size, before))


def _overhang(axis_phases: Sequence[Phase], length: int) -> Pair:
    reading = [phase for phase in axis_phases if len(phase.taps)]
    first = min([0, *(phase.starts[0] for phase in reading)])
    last = max([length - 1, *(phase.starts[-1] + phase.distances[-1] for phase in reading)])
    return -int(first), int(last) - length + 1
