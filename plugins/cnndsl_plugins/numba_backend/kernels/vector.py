"""The vector layer: memory, records and lanes, for Numba kernels and traced functions alike."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import nan
from operator import or_
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba.core import cgutils

from cnndsl_plugins.numba_backend.arguments.fields import layout
from cnndsl_plugins.numba_backend.arguments.precisions import FLOAT32, Element
from cnndsl_plugins.numba_backend.kernels.elements import Format, dot, is_nan
from cnndsl_plugins.numba_backend.kernels.tracing import (
    FLOAT,
    INT,
    INT32,
    INTEGERS,
    VECTOR,
    Value,
    Variable,
    Vector,
    as_int,
    builder,
    choose,
    llvm_call,
    loop,
    raw,
    traced,
    when,
)
from cnndsl_plugins.numba_backend.machine import LANES, LINE

Record = TypeVar("Record")
BYTES = ir.IntType(8).as_pointer()
FLOATS = Format()


class Pointer:
    """An address that is indexed many times. LLVM folds `pointer + i` into the instruction.

    It counts values of its format, which `load` and `store` turn into and out of float32.
    """

    def __init__(self, address: Any, format: Format = FLOATS) -> None:
        if not isinstance(address, ir.Value):
            kind = format.vector.element.as_pointer()
            address = builder().inttoptr((address * (format.bits // 8)).raw, kind)
        self.raw, self.format = address, format

    def __add__(self, offset: Any) -> Any:
        return Pointer(builder().gep(self.raw, [raw(offset, INT)]), self.format)


def _as_pointer(address: Any) -> Pointer:
    return address if isinstance(address, Pointer) else Pointer(address)


def pointer(address: Any, kind: Any) -> Any:
    return builder().bitcast(_as_pointer(address).raw, kind.as_pointer())


def _vector_at(address: Any) -> tuple[Any, Format, int]:
    """An LLVM pointer to the vector there, its format, and its alignment in bytes."""
    at = _as_pointer(address)
    return pointer(at, at.format.vector), at.format, at.format.bits // 8


@traced
def load(address: int) -> Vector:
    at, format, align = _vector_at(address)
    return format.widen(builder().load(at, align=align))


@traced
def store(address: int, value: Vector) -> None:
    at, format, align = _vector_at(address)
    builder().store(format.narrow(value), at, align=align)


def as_lane(integer: Any) -> Any:
    return Value(builder().trunc(integer.raw, INT32))


@traced
def read(address: int) -> float:
    """One lane's bits, which may be those of several narrow values."""
    return cast(float, Value(builder().load(pointer(address, FLOAT), align=1)))


@traced
def entry(address: int) -> int:
    """One entry of a table."""
    return as_int(Value(builder().sext(builder().load(pointer(address, INT32)), INT)))


@traced
def splat(value: float) -> Vector:
    return Value(raw(value, VECTOR))


def first_lanes(count: Any) -> Any:
    """A mask of the first `count` lanes."""
    narrow = as_lane(choose(count < LANES, count, LANES))
    return Value(ir.Constant(INTEGERS, list(range(LANES)))) < narrow


@traced
def load_some(address: int, count: int) -> Vector:
    """Touches only the first `count` values; the other lanes' bits are 0."""
    at, format, align = _vector_at(address)
    arguments = (at, INT32(align), first_lanes(count).raw, raw(0, format.vector))
    name = f"llvm.masked.load.v{LANES}{format.vector.element.intrinsic_name}.p0"
    return format.widen(llvm_call(name, format.vector, *arguments).raw)


@traced
def store_some(address: int, count: int, value: Vector) -> None:
    at, format, align = _vector_at(address)
    name = f"llvm.masked.store.v{LANES}{format.vector.element.intrinsic_name}.p0"
    llvm_call(name, ir.VoidType(), format.narrow(value), at, INT32(align), first_lanes(count).raw)


@traced
def load_each(address: int, table: int) -> Vector:
    """A lane for each of a table's next entries, and 0 where one is negative."""
    offsets = Value(builder().load(pointer(table, INTEGERS), align=4))
    places = builder().gep(pointer(address, FLOAT), [offsets.raw], source_etype=FLOAT)
    places.type = ir.VectorType(places.type, LANES)  # which llvmlite does not work out
    options, first = (INT32(4), (offsets >= 0).raw, raw(0, VECTOR)), entry(table)
    in_line = Value(ir.Constant(INTEGERS, list(range(LANES)))) + as_lane(first)
    is_apart = (offsets >= 0) & (offsets != in_line)
    apart, values = Value(builder().bitcast(is_apart.raw, ir.IntType(LANES))), Variable(0)
    with when(apart == 0):  # a plain load is many times quicker
        start = pointer(address + first, VECTOR)
        values.value = llvm_call(f"llvm.masked.load.v{LANES}f32.p0", VECTOR, start, *options)
    with when(apart != 0):
        name = f"llvm.masked.gather.v{LANES}f32.v{LANES}p0"
        values.value = llvm_call(name, VECTOR, places, *options)
    return values.value


def prefetch(address: Any, level: int = 1) -> None:
    """Start bringing a line into the cache of that level. No address can make it fail."""
    arguments = (pointer(address, ir.IntType(8)), INT32(0), INT32(4 - level), INT32(1))
    llvm_call("llvm.prefetch.p0", ir.VoidType(), *arguments)


@traced
def prefetch_all(address: int, floats: int) -> None:
    for line in loop((floats + LINE - 1) // LINE):
        prefetch(address + line * LINE, level=2)


@traced
def multiply_add(a: Vector, b: Vector, c: Vector) -> Vector:
    return dot(FLOAT32, a, b, c)


@traced
def maximum(a: Vector, b: Vector) -> Vector:
    """NaN if either is, as in NumPy."""
    return choose(is_nan(a), a, larger(a, b))


def largest_of(values: Sequence[Vector], stored: Element) -> Vector:
    """Of an even number of values. NaN if any is, which integers need not look out for."""
    largest = reduce(larger, values)
    has_nan = reduce(or_, map(is_nan, values[::2], values[1::2]))
    return largest if stored.is_integer else choose(has_nan, nan, largest)


def larger(a: Vector, b: Vector) -> Vector:
    """Quicker than `maximum`, but it may drop a NaN."""
    return choose(a > b, a, b)


def across_lanes(combine: Callable[[Vector, Vector], Vector], x: Vector, step: int = 1) -> Vector:
    """In every lane, all the lanes combined that lie whole steps from it."""
    distance = LANES
    while (distance := distance // 2) >= step:
        partners = ir.Constant(INTEGERS, [lane ^ distance for lane in range(LANES)])
        x = combine(x, Value(builder().shuffle_vector(x.raw, x.raw, partners)))
    return x


def transposed(square: list[Vector]) -> list[Vector]:
    """LANES vectors with rows and lanes swapped: each round deals two halves out in turn."""
    half = LANES // 2
    deals = [
        ir.Constant(INTEGERS, [start + lane // 2 + lane % 2 * LANES for lane in range(LANES)])
        for start in (0, half)
    ]
    for _ in range(half.bit_length()):
        square = [
            Value(builder().shuffle_vector(first.raw, second.raw, deal))
            for first, second in zip(square[:half], square[half:], strict=True)
            for deal in deals
        ]
    return square


def first_equal(values: Sequence[Vector], largest: Vector) -> Vector:
    """In each lane, the index of the first of `values` that equals `largest`."""
    index = len(values) - 1
    for earlier in reversed(range(index)):
        index = choose(values[earlier] == largest, earlier, index)
    return index


@traced
def if_equal(a: Vector, b: float, value: Vector) -> Vector:
    return choose(a == b, value, 0)


def clip(x: Vector, low: Any, high: Any) -> Vector:
    """Written so that NaN passes through."""
    x = choose(x < low, low, x)
    return choose(x > high, high, x)


@traced
def share(total: int, index: int, shares: int) -> int:
    """Where share number `index` starts, when `total` things are shared out evenly."""
    return total * index // shares


@traced
def ceil_divide(total: int, size: int) -> int:
    return (total + size - 1) // size


def list_of(record: type[Record]) -> Callable[[int, int], Record]:
    """Makes `item(address, index)`, which gives a record from a list of them."""
    size = layout(record).itemsize

    def item(address: int, index: int) -> Any:
        return Value(pointer(address + index * (size // 4), ir.ArrayType(ir.IntType(8), size)))

    item.__annotations__["return"] = record
    return traced(item)


def blank(record: type[Record]) -> Callable[[], Record]:
    """Makes `new()`, which gives a record of zeros on the stack."""

    def new() -> Any:
        kind = ir.ArrayType(ir.IntType(8), layout(record).itemsize)
        slot = cgutils.alloca_once(builder(), kind, zfill=True)
        slot.align = 8
        return Value(slot)

    new.__annotations__["return"] = record
    return traced(new)


def copier(record: type[Record]) -> Callable[[Record, Record], None]:
    """Makes `copy(source, target)`, for the fields that both inherit from `record`."""

    def copy(source: Any, target: Any) -> None:
        cgutils.raw_memcpy(builder(), target.raw, source.raw, INT(layout(record).itemsize), 1)

    copy.__annotations__ |= {"source": record, "target": record}
    return traced(copy)


def address_of(record: type[Record]) -> Callable[[Record], int]:
    """Makes `address(record)`."""

    def address(given: Any) -> int:
        return as_int(Value(builder().ptrtoint(given.raw, INT))) >> 2

    address.__annotations__["given"] = record
    return traced(address)


def call_code(code: Any, record: Any, *numbers: Any) -> None:
    """Call a kernel by Numba's convention, which starts with slots for a result and an error."""
    slot = builder().bitcast(cgutils.alloca_once(builder(), BYTES), BYTES)
    arguments = [slot, slot, builder().bitcast(record, BYTES), *(raw(n, INT) for n in numbers)]
    signature = ir.FunctionType(INT32, [each.type for each in arguments])
    builder().call(builder().inttoptr(code.raw, signature.as_pointer()), arguments)


def caller(record: type[Record]) -> Callable[[int, Record], None]:
    """Makes `call(routine, record)`, for the routines that take only a record."""

    def call(code: int, arguments: Any) -> None:
        call_code(code, arguments.raw, 0, 0, 0, 0)

    call.__annotations__["arguments"] = record
    return traced(call)
