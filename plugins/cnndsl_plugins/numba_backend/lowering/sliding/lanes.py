"""Packing for narrow products, whose every step of depth takes several neighbouring values."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from cnndsl import ops
from cnndsl.ops import Array, Tensor
from cnndsl.passes import FixedValues
from cnndsl_plugins.numba_backend.arguments.precisions import WIDE, Storage
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.constants import encoded
from cnndsl_plugins.numba_backend.passes.fused_ops import Convolution, Moved


@dataclass(frozen=True, eq=False)
class Lanes:
    """The depth of a product, dealt into lanes."""

    offsets: Array  # of each lane's first value
    members: Array  # (lane, place in it): which step of depth that is, or -1 for a weight of zero

    @staticmethod
    def of(offsets: Array, per_lane: int) -> "Lanes":
        """A run of neighbours that does not fill its last lane moves it back, to stay inside."""
        offsets = offsets.ravel()
        steps = np.arange(len(offsets))
        edges = np.flatnonzero(np.diff(offsets, prepend=offsets[:1]) != 1)
        lengths = np.diff(edges, append=len(offsets))
        starts, ends = edges.repeat(lengths), (edges + lengths).repeat(lengths)
        is_first = (steps - starts) % per_lane == 0
        firsts, starts, ends = (each[is_first, None] for each in (steps, starts, ends))
        members = np.maximum(np.minimum(firsts, ends - per_lane), starts) + np.arange(per_lane)
        is_own = (members >= firsts) & (members < ends)
        return Lanes(offsets[members[:, 0]], np.where(is_own, members, -1))

    def interleave(self, filters: Array) -> Array:
        """(…, depth, column) as (…, lane, column, place in the lane)."""
        if self.members.shape[1] == 1:
            return filters[..., None]
        shape = (*filters.shape[:-2], len(self.members), filters.shape[-1], self.members.shape[1])
        lanes = np.empty(shape, filters.dtype)
        for place, members in enumerate(self.members.T):
            lanes[..., place] = filters.take(members, axis=-2)
            lanes[..., members < 0, :, place] = 0
        return lanes


def takes_narrow_filters(fixed: FixedValues, tensor: Tensor, op: Convolution, x: Storage) -> bool:
    """Whether the filters can be held as x is, with no more rounding than the Program allows."""
    if x == WIDE or op.precision != x.precision:
        return False
    return not x.element.is_integer or filter_steps(fixed, tensor.inputs[1]).size > 0


def packed_filters(
    builder: Builder, filters: Tensor, key: Hashable, pack: Callable[[Array], Array], x: Storage
) -> int:
    """The address of `pack(filters)`, in the type that suits x."""
    constants = builder.constants
    if not x.element.is_integer:
        return builder.arranged(filters, key, pack, x)

    def as_codes() -> Array:
        codes = np.rint(constants.value(filters).T / filter_steps(constants, filters)).T
        return constants.pool.placed(pack(encoded(codes, x.element)))

    return constants.keep((filters, key, x.element), as_codes)


def filter_steps(fixed: FixedValues, filters: Tensor) -> Array:
    """The scale of each output channel's int8 codes. It is empty if the filters are not such."""
    moved = filters.op if isinstance(filters.op, Moved) else None
    rounded = filters.inputs[0] if moved else filters
    op = rounded.op
    if not (isinstance(op, ops.Quantize) and op.low >= -128 and op.high <= 127):
        return np.empty(0)
    if not fixed.is_fixed(filters) or fixed.value(rounded.inputs[2]).any():
        return np.empty(0)
    scales = np.broadcast_to(fixed.value(rounded.inputs[1]), rounded.shape)
    scales = moved.evaluate(scales) if moved else scales
    least, most = (each(scales, tuple(range(1, scales.ndim))) for each in (np.min, np.max))
    return most if np.array_equal(least, most) else np.empty(0)
