"""Filters, cut into the panels that the microkernel reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cnndsl.ops import Array
from cnndsl_plugins.numba_backend.machine import LANES, TILE_VECTORS, vectors_in


@dataclass(frozen=True)
class Band:
    """Output channels that are computed as one ungrouped convolution of some input channels."""

    outputs: range
    inputs: range
    group_outputs: int

    @property
    def vectors(self) -> int:
        return vectors_in(len(self.outputs))

    @property
    def panels(self) -> int:
        return -(-self.vectors // TILE_VECTORS)

    @property
    def panel_vectors(self) -> int:
        return -(-self.vectors // self.panels)

    @property
    def width(self) -> int:
        return self.panel_vectors * LANES

    def pack(self, filters: Array, taps: Sequence[Array]) -> Array:
        """(out, in / groups, size…) as (panel, `taps`…, input channel, width). Tap -1 is zero."""
        own = filters[self.outputs.start : self.outputs.stop]
        if own.shape[1] != len(self.inputs):  # several groups, with zeros between them
            firsts = np.array(self.outputs) // self.group_outputs * own.shape[1] - self.inputs.start
            spread = np.zeros((len(own), len(self.inputs), *own.shape[2:]), own.dtype)
            spread[np.arange(len(own))[:, None], firsts[:, None] + np.arange(own.shape[1])] = own
            own = spread
        packed = np.zeros((self.panels, *map(len, taps), len(self.inputs), self.width), own.dtype)
        for panel, start in zip(packed, range(0, len(own), self.width), strict=False):
            piece = np.moveaxis(own[start : start + self.width], (0, 1), (-1, -2))
            panel[..., : piece.shape[-1]] = np.ascontiguousarray(piece)[np.ix_(*taps)]
        for axis, each in enumerate(taps, 1):
            np.moveaxis(packed, axis, 0)[each < 0] = 0
        return packed


def bands(outputs: int, inputs: int, groups: int) -> Iterator[Band]:
    """Bands start on whole vectors, so groups that are narrower than one are done together."""
    group_outputs, group_inputs = outputs // groups, inputs // groups
    start = 0
    while start < outputs:
        group_end = (start // group_outputs + 1) * group_outputs
        aligned = max(group_end // LANES * LANES, start + LANES)
        end = outputs if group_end == outputs else min(aligned, outputs)
        first, last = start // group_outputs, (end - 1) // group_outputs
        yield Band(
            range(start, end), range(first * group_inputs, (last + 1) * group_inputs), group_outputs
        )
        start = end
