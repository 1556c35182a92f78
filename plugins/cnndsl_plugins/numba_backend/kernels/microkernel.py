"""The register tile: the one inner loop behind convolution, dense layers and their gradients.

A few rows by a few vectors of sums stay in registers while the whole depth passes by. Each step
loads one row of the right matrix, and one lane for each row of the left.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import chain, product
from operator import add
from typing import Any

from cnndsl_plugins.numba_backend.arguments.images import Block, Epilogue
from cnndsl_plugins.numba_backend.arguments.precisions import BFLOAT16, FLOAT32, PRECISIONS, Element
from cnndsl_plugins.numba_backend.kernels.activations import activate
from cnndsl_plugins.numba_backend.kernels.elements import Format, bits, dot, each_format, to_floats
from cnndsl_plugins.numba_backend.kernels.tracing import (
    INT,
    Variable,
    Vector,
    choose,
    kernel,
    loop,
    traced,
    when,
)
from cnndsl_plugins.numba_backend.kernels.vector import (
    FLOATS,
    Pointer,
    blank,
    caller,
    clip,
    copier,
    entry,
    first_equal,
    largest_of,
    load,
    multiply_add,
    prefetch,
    prefetch_all,
    read,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES, LINE, TILE_ROWS, TILE_VECTORS

PREFETCHED_LINES = max(TILE_VECTORS * LANES // (2 * LINE), 1)  # at each step of depth

new_block = blank(Block)
multiply_block = caller(Block)
copy_epilogue = copier(Epilogue)

Sums = list[list[Variable]]


def accumulate(
    sums: Sums, numbers: list[Any], vectors: list[Vector], element: Element = FLOAT32
) -> None:
    """One step of depth: sums[row][column] += the lane at numbers[row] · vectors[column]."""
    for address, row in zip(numbers, sums, strict=True):
        number = read(address)
        for vector, total in zip(vectors, row, strict=True):
            total.value = dot(element, number, vector, total.value)


def _row_pointers(base: Any, table: Any, rows: int, format: Format = FLOATS) -> list[Any]:
    return [Pointer(base + entry(table + row), format) for row in range(rows)]


def filter_row(
    block: Block,
    k: Any,
    vectors: int,
    ahead: Any,
    ahead_step: Any,
    *,
    lines: int = PREFETCHED_LINES,
) -> list[Vector]:
    """One step of depth of the panel. It also fetches a little of the next."""
    right = Pointer(block.right) + k * block.right_step
    weights = [load(right + vector * LANES) for vector in range(vectors)]
    if vectors > 1:  # a narrower tile has no load to spare
        for line in range(-(-lines * vectors // TILE_VECTORS)):
            prefetch(Pointer(ahead) + k * ahead_step + line * LINE, level=2)
    return weights


def _multiply(block: Block, element: Element, first: Any, sums: Sums, *ahead: Any) -> None:
    rows, vectors = len(sums), len(sums[0])
    lefts = _row_pointers(block.left, block.rows + first, rows, Format(element))
    offsets = Pointer(block.offsets)

    def step(into: Sums, k: Any) -> None:
        offset = entry(offsets + k)
        weights = filter_row(block, k, vectors, *ahead)
        accumulate(into, [left + offset for left in lefts], weights, element)

    # A multiply-add takes four cycles, so a small tile keeps several sets of sums going at once.
    ways = min(max(8 // (rows * vectors), 1), 4) if element == FLOAT32 else 1
    rounds = block.depth if ways == 1 else choose(block.in_order == 0, block.depth // ways, 0)
    if element == BFLOAT16 and vectors == 1:  # it takes six; and this holds for any number of rows
        ways, rounds = 2, block.depth // 2
    sets = [sums, *([[Variable(0) for _ in row] for row in sums] for _ in range(ways - 1))]
    for k in loop(rounds):
        for way, each in enumerate(sets):
            step(each, k * ways + way)
    if ways > 1:
        for k in loop(block.depth - rounds * ways):
            step(sums, rounds * ways + k)
        for row, vector in product(range(rows), range(vectors)):
            sums[row][vector].value = reduce(add, [each[row][vector].value for each in sets])


def _add(sums: Sums, base: Any, table: Any, format: Format = FLOATS) -> None:
    for addend, row in zip(_row_pointers(base, table, len(sums), format), sums, strict=True):
        for vector, total in enumerate(row):
            total.value += load(addend + vector * LANES)


def _store(block: Block, first: Any, sums: Sums, format: Format, finish: Any) -> None:
    outs = _row_pointers(block.out, block.out_rows + first, len(sums), format)
    for out, row in zip(outs, sums, strict=True):
        for vector, total in enumerate(row):
            store(out + vector * LANES, finish(total.value))


def _epilogue(block: Block, first: Any, sums: Sums, stored: Element) -> None:
    rows, columns = len(sums), range(len(sums[0]))
    activate(block, chain(*sums))
    with when(block.addend != 0):
        for format in each_format(block, "addend", stored):
            _add(sums, block.addend, block.addend_rows + first, format)

    low, high, pool, out_rows = block.low, block.high, block.pool, block.out_rows + first
    for format in each_format(block, "out", stored):
        with when(pool == 0):
            _store(block, first, sums, format, lambda value: clip(value, low, high))
        for count in (2, 4):  # lowering puts the pixels of a pool in consecutive rows
            with when(pool == count):
                for corner, vector in product(range(0, rows - count + 1, count), columns):
                    place = entry(out_rows + corner) + vector * LANES
                    values = [row[vector].value for row in sums[corner : corner + count]]
                    largest = largest_of(values, stored)
                    store(Pointer(block.out, format) + place, clip(largest, low, high))
                    if count == 4 and format.element == FLOAT32:
                        with when(block.argmax != 0):
                            store(block.argmax + place, first_equal(values, largest))


def _tile(
    element: Element, block: Block, bias: list[Variable], first: Any, rows: int, *ahead: Any
) -> Sums:
    """Its sums, as float32."""
    sums = [
        [Variable(0 if element.is_integer else each.value) for each in bias] for _ in range(rows)
    ]
    _multiply(block, element, first, sums, *ahead)
    for vector, each in enumerate(bias if element.is_integer else ()):
        scale = load(block.scales + vector * LANES)
        for row in sums:
            row[vector].value = multiply_add(to_floats(bits(row[vector].value)), scale, each.value)
    return sums


def define_multiply(
    name: str, tile: Callable[..., Sums], shapes: dict[int, int], stored: Element | None = None
) -> None:
    """With nothing `stored`, it has no epilogue, and writes float32."""

    @traced
    def all_tiles(block: Block) -> None:
        for vectors, most_rows in shapes.items():
            with when(block.vectors == vectors):
                bias = [Variable(0) for _ in range(vectors)]
                is_integer = stored and stored.is_integer
                for address in [block.bias, block.shifts] if is_integer else [block.bias]:
                    with when(address != 0):
                        for vector, each in enumerate(bias):
                            each.value += load(address + vector * LANES)

                # Each tile fetches its share of the next panel, so that memory is never idle.
                ahead_step = block.right_step // ((block.count + most_rows - 1) // most_rows)
                most = PREFETCHED_LINES * LINE
                ahead_step = choose(ahead_step < most, ahead_step, most)
                ahead_step = choose(block.ahead_step > 0, block.ahead_step, ahead_step)
                ahead = Variable(block.ahead, INT)
                done = Variable(0, INT)
                for rows in dict.fromkeys((most_rows, 4, 2, 1)):
                    for _ in loop(_tiles_of(block, rows, block.count - done.value)):
                        first = done.value
                        if vectors == 1:
                            prefetch_all(ahead.value, block.ahead_step * block.depth)
                        sums = tile(block, bias, first, rows, ahead.value, ahead_step)
                        with when(block.earlier != 0):
                            _add(sums, block.earlier, block.earlier_rows + first)
                        if stored:
                            _epilogue(block, first, sums, stored)
                        else:
                            _store(block, first, sums, FLOATS, lambda value: value)
                        done.value += rows
                        ahead.value += ahead_step * block.depth

    def multiply(block: Block, _task: int, _tasks: int, _images: int, _scratch: int) -> None:
        all_tiles(block)

    kernel(multiply, name)


def _tiles_of(block: Block, rows: int, left: Any) -> Any:
    tiles = left // rows
    if rows == 6:  # two tiles of four rows do better than one of six and one of two
        tiles -= choose((left - 6 * tiles == 2) & (tiles > 0), 1, 0)
    if rows == 5:  # where it can, it leaves only tiles of four
        spare = (tiles - left) & 3
        tiles -= choose(spare <= tiles, spare, 0)
    if rows % 4:  # a pool must not straddle two tiles
        tiles = choose(block.pool <= (0 if rows % 2 else 2), tiles, 0)
    return tiles


for _each in PRECISIONS.values():
    define_multiply(_each.kernel("multiply"), partial(_tile, _each.stored), TILE_ROWS, _each.stored)
    if _each.points != FLOAT32:
        define_multiply(_each.kernel("multiply_points"), partial(_tile, _each.points), TILE_ROWS)
