"""Which input pixels each output reads, in the tables that kernels follow."""

from dataclasses import dataclass
from math import prod

import numpy as np

from cnndsl.ops import Array, Pair, Slide, Tensor
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import PaddedView, View
from cnndsl_plugins.numba_backend.passes.fused_ops import size_of
from cnndsl_plugins.numba_backend.toom_cook import Scheme


@dataclass(frozen=True)
class Run:
    """Along one axis: outputs that all use the same taps, at the same distances."""

    targets: Array  # each output's position
    starts: Array  # the input position under its first tap
    taps: Array  # which of the filter's taps it uses
    distances: Array  # of each from the first

    @property
    def sources(self) -> Array:
        return self.starts[:, None] + self.distances

    def tiles(self, scheme: Scheme) -> tuple[Array, Array] | None:
        """The inputs and the outputs of each Winograd tile, if the scheme suits this run.

        With dilation d, every d-th output reads only every d-th input, as an image by itself.
        """
        if len(self.taps) != scheme.taps or (np.diff(self.starts) != scheme.stride).any():
            return None
        gap, count = int(self.distances[1]), len(self.targets)
        if gap > 1 and scheme.stride > 1:
            return None
        firsts = np.concatenate(
            [np.arange(phase, count, gap * scheme.outputs) for phase in range(min(gap, count))]
        )
        inputs = np.add.outer(firsts * scheme.stride + self.starts[0], np.arange(scheme.side) * gap)
        outputs = np.add.outer(firsts, np.arange(scheme.outputs) * gap)
        return inputs, np.where(outputs < count, self.targets[outputs.clip(max=count - 1)], -1)


def runs(slide: Slide, outputs: int, transposed: bool = False) -> list[Run]:
    """A convolution is one run. A transposed one is a run for each phase of its stride."""
    if not transposed:
        sources = slide.positions(np.arange(outputs))
        return [
            Run(
                np.arange(outputs), sources[:, 0], np.arange(slide.size), sources[0] - sources[0, 0]
            )
        ]
    found = []
    for phase in range(min(slide.stride, outputs)):
        reached = phase + slide.before - np.arange(slide.size) * slide.dilation
        taps = np.flatnonzero(reached % slide.stride == 0)[::-1]
        sources = reached[taps] // slide.stride
        targets = np.arange(phase, outputs, slide.stride)
        first = sources[0] if len(taps) else 0
        found.append(Run(targets, first + np.arange(len(targets)), taps, sources - first))
    return found


def pixel_table(positions: Array, length: int, step: int = 1) -> Array:
    """Positions along an axis as pixel offsets, and -1 for those outside it."""
    return np.where((positions >= 0) & (positions < length), positions * step, -1)


def by_pool(corners: Array) -> Array:
    """(image, row, column), reordered so that the four pixels of each pool follow one another."""
    return corners.reshape(len(corners), -1, 2, corners.shape[2] // 2, 2).swapaxes(2, 3)


def unbordered(builder: Builder, x: Tensor) -> PaddedView:
    """`x` wherever it already lies, even in the caller's array."""
    binding = builder.placement.binding(x)
    if binding and binding.scale is None:
        return PaddedView.of(binding.view, size_of(x.shape))
    return padded_view(builder, x, [], [])


def padded_view(
    builder: Builder, x: Tensor, row_runs: list[Run], column_runs: list[Run]
) -> PaddedView:
    height, width = size_of(x.shape)
    top, bottom = _overhang(row_runs, height)
    left, right = _overhang(column_runs, width)
    key = (x, top, left, bottom, right)
    if padded := builder.placement.padded(key):
        return padded
    binding = builder.placement.binding(x)
    if not binding and not any((top, left, bottom, right)):
        return builder.placement.padded(x) or PaddedView.of(builder.view(x), (height, width))

    origin = binding or builder.view(x)
    source = origin if isinstance(origin, View) else origin.view
    size, stride = (top + height + bottom, left + width + right), source.stride
    address = builder.buffer(builder.capacity * prod(size) * stride)
    view = View(address, prod(size), source.channels, stride, batched=True)
    gap = stride - source.channels
    builder.copy(
        origin,
        view,
        lines=height,
        length=width * stride - gap,
        source_line=width * stride,
        target_line=size[1] * stride,
        above=top,
        below=bottom,
        before=left * stride,
        after=right * stride + gap,
    )
    return builder.placement.put_padded(key, PaddedView.of(view, size, top, left))


def _overhang(all_runs: list[Run], length: int) -> Pair:
    sources = np.concatenate([[0], *(run.sources.ravel() for run in all_runs)])
    return -int(sources.min()), int(sources.max(initial=length - 1)) - length + 1
