"""Winograd's inner product (1968): a₀b₀ + a₁b₁ = (a₀ + b₁)(a₁ + b₀) - a₀a₁ - b₀b₁.

The last two terms belong to a whole row or column. So two steps of depth take one multiplication
and two additions, which go to adders that would else be idle. Integers wrap, and stay exact.
Other rows are first scaled to the size of the filters, so that neither rounds the other away.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any

from llvmlite import ir

from cnndsl_plugins.numba_backend.arguments.images import Block
from cnndsl_plugins.numba_backend.arguments.precisions import (
    FLOAT32,
    INT16,
    LARGEST_PAIRED,
    PRECISIONS,
    Element,
    Precision,
)
from cnndsl_plugins.numba_backend.kernels.elements import (
    ROUNDER,
    Format,
    bits,
    dot,
    from_bits,
    to_floats,
)
from cnndsl_plugins.numba_backend.kernels.microkernel import Sums, define_multiply, filter_row
from cnndsl_plugins.numba_backend.kernels.tracing import (
    FLOAT,
    INT32,
    INTEGERS,
    Value,
    Variable,
    Vector,
    builder,
    kernel,
    llvm_call,
    loop,
    traced,
    when,
)
from cnndsl_plugins.numba_backend.kernels.vector import (
    Pointer,
    across_lanes,
    entry,
    load,
    load_some,
    multiply_add,
    pointer,
    prefetch,
    read,
    splat,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES, PAIRED_ROWS


def _plus(element: Element, a: Vector, b: Vector, width: int = 32) -> Vector:
    """Integers are added in pieces of this many bits."""
    if element == FLOAT32:
        return a + b
    kind = ir.VectorType(ir.IntType(width), 32 * LANES // width)
    return from_bits(Value(builder().add(*(builder().bitcast(x.raw, kind) for x in (a, b)))))


def _tile(
    element: Element,
    is_scaled: bool,
    block: Block,
    bias: list[Variable],
    first: Any,
    rows: int,
    *ahead: Any,
) -> Sums:
    """Two sums in three are paired, which keeps the multipliers and the adders equally busy."""
    vectors, terms = len(bias), Pointer(block.terms) + 2 * first
    lefts = [Pointer(block.packed + (first + row) * block.packed_step) for row in range(rows)]
    sums = [[Variable(0) for _ in bias] for _ in lefts]
    paired = {divmod(i, vectors) for i in range(rows * vectors) if i % 3}
    for row, vector in sorted(paired):
        of_column = load(block.scales + block.right_step + vector * LANES)
        sums[row][vector].value = _plus(element, splat(read(terms + 2 * row)), of_column)
    for k in loop(block.depth >> 1):
        weights = [filter_row(block, 2 * k + step, vectors, *ahead, lines=1) for step in (0, 1)]
        for row, left in enumerate(lefts):
            a0, a1 = (splat(read(left + 2 * k + step)) for step in (0, 1))
            for vector, (total, b0, b1) in enumerate(zip(sums[row], *weights, strict=True)):
                if (row, vector) in paired:
                    factors = _plus(element, a0, b1, 16), _plus(element, a1, b0, 16)
                    total.value = dot(element, *factors, total.value)
                else:
                    total.value = dot(element, a1, b1, dot(element, a0, b0, total.value))
    for vector, each in enumerate(bias):
        scale = load(block.scales + vector * LANES)
        for row in range(rows):
            value = sums[row][vector].value
            value = to_floats(bits(value)) if element.is_integer else value
            value = value * read(terms + 2 * row + 1) if is_scaled else value
            sums[row][vector].value = multiply_add(value, scale, each.value)
    return sums


def _vectors(depth: Any, place: Callable[[Any], Any]) -> Iterator[tuple[Any, Vector]]:
    """Each vector of a row's lanes, with the step of depth that it starts at."""
    for vector in loop(depth // LANES):
        yield vector * LANES, load(pointer(place(vector * LANES), FLOAT))
    with when((whole := depth & -LANES) < depth):
        yield whole, load_some(pointer(place(whole), FLOAT), depth - whole)


def _write(address: Pointer, x: Vector) -> None:
    builder().store(builder().extract_element(x.raw, INT32(0)), address.raw)


def _write_term(terms: Pointer, element: Element, row: Iterable[Vector]) -> None:
    total = Variable(0)
    partners = ir.Constant(INTEGERS, [lane ^ 1 for lane in range(LANES)])
    for lanes in row:
        swapped = Value(builder().shuffle_vector(lanes.raw, lanes.raw, partners))
        total.value = dot(element, lanes, swapped, total.value)
    # Each pair is in two lanes, so only every other one is summed.
    term = across_lanes(partial(_plus, element), total.value, 2)
    _write(terms, from_bits(0 - bits(term)) if element.is_integer else 0 - term)


def _larger_size(a: Vector, b: Vector) -> Vector:
    """Of sizes, by their bits, among which NaN is the largest."""
    return from_bits(llvm_call(f"llvm.smax.v{LANES}i32", INTEGERS, bits(a).raw, bits(b).raw))


def _pack_rows(block: Block, precision: Precision) -> None:
    source, element, depth = precision.stored, precision.paired, block.depth
    gains, terms, offsets = map(Pointer, (block.gains, block.terms, block.offsets))

    def place(row: Any) -> Callable[[Any], Any]:
        start = Pointer(block.left + entry(block.rows + row), Format(source))
        return lambda k: start + entry(offsets + k)

    def weighed(row: Any) -> Iterator[tuple[Any, list[Vector]]]:
        """The values in each place of the lanes, times their gains."""
        for k, x in _vectors(depth, place(row)):
            places = [x] if source == FLOAT32 else [bits(x) << 16, bits(x) & -(2**16)]
            at = gains + k * len(places)
            yield k, [from_bits(each) * load(at + i * LANES) for i, each in enumerate(places)]

    def packed(row: Any) -> Iterator[Vector]:
        target = Pointer(block.packed + row * block.packed_step)
        largest = _larger_size(splat(read(terms + 2 * row + 1)), splat(1e-34))
        factor = LARGEST_PAIRED[element] / largest
        for k, places in weighed(row):
            if element.is_integer:
                low, high = (bits(multiply_add(each, factor, ROUNDER)) for each in places)
                lanes = from_bits(low & 0xFFFF | high << 16)
            else:
                lanes = places[0] * factor
            store(target + k, lanes)
            yield lanes

    for row in loop(block.count):
        largest, later = Variable(0), place(row + 3)
        for k, places in weighed(row):
            sizes = (from_bits(bits(each) & 2**31 - 1) for each in places)
            largest.value = _larger_size(reduce(_larger_size, sizes), largest.value)
            prefetch(later(k))
        _write(terms + 2 * row + 1, across_lanes(_larger_size, largest.value))
    for row in loop(block.count):
        _write_term(terms + 2 * row, element, packed(row))


def _define(precision: Precision) -> None:
    """In int8 the rows are Winograd's points, which are ready. Bytes are too narrow to add."""
    is_packed = not precision.stored.is_integer

    @traced
    def prepare(block: Block) -> None:
        if is_packed:
            return _pack_rows(block, precision)
        for row in loop(block.count):
            vectors = _vectors(block.depth, Pointer(block.packed + row * block.packed_step).__add__)
            _write_term(Pointer(block.terms + 2 * row), INT16, (lanes for _, lanes in vectors))
        return None

    def pair_rows(block: Block, _task: int, _tasks: int, _images: int, _scratch: int) -> None:
        prepare(block)

    kernel(pair_rows, precision.kernel("pair_rows"))
    tile = partial(_tile, precision.paired, is_packed)
    stored = precision.stored if is_packed else None
    define_multiply(precision.kernel("multiply_paired"), tile, PAIRED_ROWS, stored)


for _each in PRECISIONS.values() if PAIRED_ROWS else ():
    _define(_each)
