"""Loads and stores that put values from several pixels into one lane, for a product to sum."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from cnndsl_plugins.numba_backend.kernels.elements import bits, from_bits
from cnndsl_plugins.numba_backend.kernels.tracing import (
    INT32,
    INTEGERS,
    Value,
    Vector,
    builder,
    choose,
    raw,
)
from cnndsl_plugins.numba_backend.kernels.vector import Pointer, as_lane, load, pointer, store
from cnndsl_plugins.numba_backend.machine import LANES


def load_interleaved(addresses: Sequence[Pointer]) -> Vector:
    """The bits of a narrow vector from each, so that a lane holds a value of each, and zeros."""
    format = addresses[0].format
    parts = [builder().load(pointer(each, format.vector), align=1) for each in addresses]
    parts += [raw(0, format.vector)] * (format.element.per_lane - len(parts))
    order = [i * LANES + lane for lane in range(LANES) for i in range(len(parts))]
    while len(parts) > 1:
        joining = order if len(parts) == 2 else list(range(2 * LANES))
        mask = ir.Constant(ir.VectorType(INT32, len(joining)), joining)
        parts = [builder().shuffle_vector(*parts[i : i + 2], mask) for i in range(0, len(parts), 2)]
    return from_bits(Value(parts[0]))


def store_half(address: Any, is_upper: Any, value: Vector) -> None:
    """As bfloat16, in one half of each lane. Storing the lower half clears the upper."""
    shift, kept = (as_lane(choose(is_upper, *each)) for each in ((0, 16), (0xFFFF, 0)))
    rounded = Value(builder().lshr((bits(value) + 0x8000).raw, raw(shift, INTEGERS)))
    store(address, from_bits((bits(load(address)) & kept) | (rounded & (-1 - kept))))
