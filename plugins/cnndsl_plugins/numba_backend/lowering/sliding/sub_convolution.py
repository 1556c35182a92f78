"""A SubConvolution: as much of a convolution as one step computes."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from math import prod

from cnndsl.ops import Array, LeakyRelu, Sides, Tensor
from cnndsl_plugins.numba_backend.arguments.images import Epilogue
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE, Storage
from cnndsl_plugins.numba_backend.lowering.layout import PaddedView, View
from cnndsl_plugins.numba_backend.lowering.sliding.geometry import Phase
from cnndsl_plugins.numba_backend.lowering.sliding.packing import Band
from cnndsl_plugins.numba_backend.passes.fused_ops import Convolution, activation_name


def epilogue_of(op: Convolution, bias: int = 0, addend: int = 0, argmax: int = 0) -> Epilogue:
    low, high = (min(max(each, op.storage.low), op.storage.high) for each in (op.low, op.high))
    leaky = op.activation if isinstance(op.activation, LeakyRelu) else None
    return Epilogue(
        bias=bias,
        activation=activation_name(op.activation) if op.activation and not leaky else None,
        leaks=bool(leaky),
        slope=leaky.slope if leaky else 0,
        addend=addend,
        pool=prod(op.pool) if op.pool else 0,
        argmax=argmax,
        low=low,
        high=high,
        **op.storage.fields("out"),
    )


@dataclass(frozen=True)
class SubConvolution:
    """One band of channels, at one phase of the stride. Most convolutions are a single one."""

    x: Tensor
    filters: Tensor
    band: Band
    phases: tuple[Phase, ...]  # one for each axis
    out: View
    size: Sides  # of the whole output
    epilogue: Epilogue = field(default_factory=Epilogue)
    addend_stride: int = 0
    pool: Sides = ()
    storage: Storage = WIDE  # of x, as the product takes it

    @property
    def key(self) -> Hashable:
        return self.band, *(tuple(phase.taps) for phase in self.phases)

    @property
    def macs(self) -> int:
        windows = prod(len(phase.starts) * len(phase.taps) for phase in self.phases)
        return windows * len(self.band.inputs) * len(self.band.outputs)

    def offsets(self, padded: PaddedView, images: int) -> tuple[Array, Array]:
        """Where each output's window starts, and where each of its values lies from there."""
        return (
            padded.corners([phase.starts for phase in self.phases], images),
            padded.taps([phase.distances for phase in self.phases], self.band.inputs),
        )

    def pack(self, filters: Array) -> Array:
        return self.band.pack(filters, [phase.taps for phase in self.phases])
