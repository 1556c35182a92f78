"""All that differs from type to type: widening, narrowing, and the product of two lanes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from cnndsl_plugins.numba_backend.arguments.precisions import (
    BFLOAT16,
    FLOAT32,
    INT16,
    MOST_CODE,
    UINT8,
    Element,
)
from cnndsl_plugins.numba_backend.kernels.tracing import (
    INTEGERS,
    VECTOR,
    Value,
    Vector,
    builder,
    choose,
    llvm_call,
    raw,
    when,
)
from cnndsl_plugins.numba_backend.machine import (
    IS_WASM,
    LANES,
    MULTIPLIES_BFLOAT16,
    MULTIPLIES_INT16,
)

ROUNDER = 1.5 * 2**23  # adding it leaves the nearest whole number in a float's lowest bits


def bits(x: Vector) -> Vector:
    return Value(builder().bitcast(raw(x, VECTOR), INTEGERS))


def from_bits(x: Vector) -> Vector:
    return Value(builder().bitcast(x.raw, VECTOR))


def to_floats(integers: Vector) -> Vector:
    return Value(builder().sitofp(integers.raw, VECTOR))


def is_nan(*either: Vector) -> Any:
    return Value(builder().fcmp_unordered("uno", either[0].raw, either[-1].raw))


def _fused(a: Vector, b: Vector, c: Vector) -> Vector:
    return llvm_call(f"llvm.fmuladd.v{LANES}f32", VECTOR, *(raw(x, VECTOR) for x in (a, b, c)))


@dataclass(frozen=True)
class Format:
    """How values lie in memory. Integer codes are multiplied by `factor`, on either way."""

    element: Element = FLOAT32
    factor: Any = 1
    zero: Any = 0

    @property
    def bits(self) -> int:
        return 32 // self.element.per_lane

    @property
    def vector(self) -> Any:
        return VECTOR if self.element == FLOAT32 else ir.VectorType(ir.IntType(self.bits), LANES)

    def widen(self, stored: Any) -> Vector:
        if self.element == FLOAT32:
            return Value(stored)
        codes = Value(builder().zext(stored, INTEGERS))
        if self.element == BFLOAT16:
            return from_bits(codes << 16)
        return (to_floats(codes) - self.zero) * self.factor

    def narrow(self, value: Vector) -> Any:
        """Rounds ties to even. An integer must already be in range."""
        value = Value(raw(value, VECTOR))
        if self.element == FLOAT32:
            return value.raw
        if self.element.is_integer:
            codes = bits(_fused(value, self.factor, self.zero + ROUNDER))
        elif MULTIPLIES_BFLOAT16:
            return llvm_call("llvm.x86.avx512bf16.cvtneps2bf16.512", self.vector, value.raw).raw
        else:
            whole = bits(value)
            rounded = from_bits(whole + 0x7FFF + (whole >> 16 & 1))
            codes = bits(choose(is_nan(value), float("nan"), rounded)) >> 16
        return builder().trunc(codes.raw, self.vector)

    def in_range(self, value: Vector) -> Vector:
        if not self.element.is_integer:
            return value
        low, high = (0 - self.zero) / self.factor, (MOST_CODE - self.zero) / self.factor
        value = choose(value > low, value, low)
        return choose(value < high, value, high)


def each_format(record: Any, operand: str, *narrow: Element) -> Iterator[Format]:
    """A branch for each way that an operand may lie: as float32, or as one of `narrow`."""
    if narrow == (FLOAT32,):
        yield Format()
        return
    for element in (FLOAT32, *narrow):
        with when(getattr(record, f"{operand}_per_lane") == element.per_lane):
            yield format_of(record, operand, element)


def format_of(record: Any, operand: str, element: Element) -> Format:
    return Format(element, getattr(record, f"{operand}_factor"), getattr(record, f"{operand}_zero"))


def dot(element: Element, left: Vector, right: Vector, sums: Vector) -> Vector:
    """In each lane, `sums` plus the products of the values that it holds.

    Vectors are only bits here: integers sum as int32, and bytes are unsigned only on the left.
    """
    if element == FLOAT32:
        return _fused(left, right, sums)
    a, b = bits(left), bits(right)
    if element == UINT8:
        name = f"llvm.x86.avx512.vpdpbusd.{32 * LANES}"
        return from_bits(llvm_call(name, INTEGERS, bits(sums).raw, a.raw, b.raw))
    if element == INT16:
        return from_bits(bits(sums) + _pairwise_products(a, b))
    if MULTIPLIES_BFLOAT16:
        return llvm_call("llvm.x86.avx512bf16.dpbf16ps.512", VECTOR, sums.raw, a.raw, b.raw)
    sums = _fused(from_bits(a & -(2**16)), from_bits(b & -(2**16)), sums)
    return _fused(from_bits(a << 16), from_bits(b << 16), sums)


def _pairwise_products(a: Vector, b: Vector) -> Vector:
    halves, whole = (ir.VectorType(ir.IntType(width), 2 * LANES) for width in (16, 32))
    pair = [builder().bitcast(x.raw, halves) for x in (a, b)]
    if MULTIPLIES_INT16:
        name = "avx512.pmaddw.d.512" if LANES == 16 else "avx2.pmadd.wd"
        return llvm_call(f"llvm.x86.{name}", INTEGERS, *pair)
    if IS_WASM:
        return llvm_call("llvm.wasm.dot", INTEGERS, *pair)
    # In this form, LLVM finds the instructions of any other processor.
    products = builder().mul(*(builder().sext(x, whole) for x in pair))
    masks = (ir.Constant(INTEGERS, list(range(i, 2 * LANES, 2))) for i in (0, 1))
    return Value(builder().add(*(builder().shuffle_vector(products, products, x) for x in masks)))
