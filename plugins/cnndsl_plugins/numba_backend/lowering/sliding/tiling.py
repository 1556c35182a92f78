"""Cuts a convolution into Winograd tiles, and its window into groups of taps.

A scheme transforms the last one or two axes. The taps that it does not cover (a volume's depth,
the rest of a long window, each phase of a stride) form further groups, whose transformed patches
lie side by side like more input channels. One product then sums over them all.
"""

from collections.abc import Sequence
from math import gcd, prod

import numpy as np

from cnndsl.ops import Array
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import Phase
from cnndsl_plugins.numba_backend.lowering.sliding.packing import Band
from cnndsl_plugins.numba_backend.toom_cook import UNTRANSFORMED, Scheme


def _firsts(count: int, size: int, gap: int) -> Array:
    """Where each set starts, of `count` things dealt into sets of `size` that lie `gap` apart."""
    firsts = np.add.outer(np.arange(0, count, size * gap), np.arange(min(gap, count))).ravel()
    return firsts[firsts < count]


def _members(things: Array, size: int, gap: int) -> Array:
    """Those sets, with -1 past the end."""
    places = np.add.outer(_firsts(len(things), size, gap), np.arange(size) * gap)
    return np.where(places < len(things), things.take(places, mode="clip"), -1)


def _is_exact(phase: Phase, scheme: Scheme) -> bool:
    """Whether the window is just what the scheme was made for."""
    is_spaced = phase.stride == scheme.stride and (phase.stride == 1 or phase.dilation == 1)
    return len(phase.taps) == scheme.taps and is_spaced


class AxisTiling:
    """A tile's outputs and a group's taps must step over the input by the same distance."""

    def __init__(self, phase: Phase, scheme: Scheme) -> None:
        self.phase, self.scheme = phase, scheme
        common = gcd(phase.stride, phase.dilation)
        self.output_gap = phase.dilation // common
        self.tap_gap = max(phase.stride // common // scheme.stride, 1)
        self.firsts = _firsts(len(phase.targets), scheme.outputs, self.output_gap)
        self.taps = _members(phase.taps, scheme.taps, self.tap_gap)  # (group, tap)

    def inputs(self) -> Array:
        """The position of each (tile, group, pixel of the patch)."""
        phase, scheme = self.phase, self.scheme
        groups = phase.distances[_firsts(len(phase.taps), scheme.taps, self.tap_gap)]
        patch = np.arange(scheme.side) * self.tap_gap * phase.dilation
        return np.add.outer(phase.starts[self.firsts], np.add.outer(groups, patch))

    def outputs(self) -> Array:
        """The position of each (tile, output)."""
        return _members(self.phase.targets, self.scheme.outputs, self.output_gap)


class Tiling:
    def __init__(self, scheme: Scheme, phases: Sequence[Phase]) -> None:
        schemes = [UNTRANSFORMED] * (len(phases) - scheme.axes) + [scheme] * scheme.axes
        self.scheme, self.axes = scheme, list(map(AxisTiling, phases, schemes))
        self.count = prod(len(axis.firsts) for axis in self.axes)  # of tiles in one image
        self.groups = prod(len(axis.taps) for axis in self.axes)
        # A volume's tiles go through its slices first, so each shares groups with the one before.
        self.slices, self.shared = 1, 0
        if len(phases) == 3:
            self.slices = len(phases[0].targets)
            self.shared = max(self.groups - phases[0].stride, 0) if phases[0].dilation == 1 else 0

    @staticmethod
    def of(scheme: Scheme, phases: Sequence[Phase]) -> "Tiling | None":
        """None unless the scheme suits: a line takes any window, and a plane only its own."""
        if len(phases) == 2 and len(phases[0].targets) == len(phases[0].taps) == 1:
            suits = scheme.axes == 1 and len(phases[1].taps) > 1
        else:
            is_exact = scheme.axes == 2 and all(_is_exact(phase, scheme) for phase in phases[-2:])
            suits = is_exact and len(phases[0].taps) > 0
        return Tiling(scheme, phases) if suits else None

    def patches(self, block: int) -> tuple[Array, int]:
        """Each tile's first patch in the scratch, and the most that any block of tiles has.

        Only the first tile of a block or of a column has all its own.
        """
        tiles = np.arange(self.slices + block)
        firsts = tiles * (self.groups - self.shared) + tiles // self.slices * self.shared
        return firsts, int((firsts[block - 1 :] - firsts[: self.slices + 1]).max()) + self.groups

    def pack(self, band: Band, filters: Array) -> Array:
        """As (panel, the scheme's taps along each axis…, group…, input channel, width)."""
        packed = band.pack(filters, [axis.taps.ravel() for axis in self.axes])
        sides = [side for axis in self.axes for side in axis.taps.shape]
        split, end = packed.reshape(band.panels, *sides, *packed.shape[-2:]), 1 + len(sides)
        return split.transpose(0, *range(2, end, 2), *range(1, end, 2), end, end + 1)
