"""A SubConvolution: as much of a convolution as one step computes."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from cnndsl.ops import Array, Pair, Tensor
from cnndsl_plugins.numba_backend.arguments.images import Epilogue
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import Run
from cnndsl_plugins.numba_backend.lowering.sliding.packing import Band


@dataclass(frozen=True)
class SubConvolution:
    """One band of channels, at one phase of the stride. Most convolutions are a single one."""

    x: Tensor
    filters: Tensor
    band: Band
    rows: Run
    columns: Run
    out: View
    size: Pair  # of the whole output
    epilogue: Epilogue = field(default_factory=Epilogue)
    addend_stride: int = 0

    @property
    def key(self) -> Hashable:
        return self.band, tuple(self.rows.taps), tuple(self.columns.taps)

    @property
    def macs(self) -> int:
        windows = self.rows.sources.size * self.columns.sources.size
        return windows * len(self.band.inputs) * len(self.band.outputs)

    def pack(self, filters: Array) -> Array:
        return self.band.pack(filters, self.rows, self.columns)
