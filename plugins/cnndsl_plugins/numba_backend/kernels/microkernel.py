"""The register tile: the one inner loop behind convolution, dense layers and their gradients.

A few rows by a few vectors of sums stay in registers while the whole depth passes by. Each step
loads one row of the right matrix, and one number for each row of the left.
"""

from functools import reduce
from itertools import chain, product
from operator import add
from typing import Any

from cnndsl_plugins.numba_backend.arguments.images import Block
from cnndsl_plugins.numba_backend.kernels.activations import activate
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
    Pointer,
    blank,
    caller,
    clip,
    entry,
    first_equal,
    load,
    maximum,
    multiply_add,
    prefetch,
    read,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES, LINE, TILE_ROWS, TILE_VECTORS

PREFETCHED_LINES = max(TILE_VECTORS * LANES // (2 * LINE), 1)  # at each step of depth

new_block = blank(Block)
multiply_block = caller(Block)


def accumulate(sums: list[list[Variable]], numbers: list[Any], vectors: list[Vector]) -> None:
    """One step of depth: sums[row][column] += the number at numbers[row] * vectors[column]."""
    for address, row in zip(numbers, sums, strict=True):
        number = read(address)
        for vector, total in zip(vectors, row, strict=True):
            total.value = multiply_add(number, vector, total.value)


def _row_pointers(base: Any, table: Any, rows: int) -> list[Any]:
    return [Pointer(base + entry(table + row)) for row in range(rows)]


def _multiply(
    block: Block, first: Any, sums: list[list[Variable]], ahead: Any, ahead_step: Any
) -> None:
    rows, vectors = len(sums), len(sums[0])
    lefts = _row_pointers(block.left, block.rows + first, rows)
    right, right_step, offsets = Pointer(block.right), block.right_step, Pointer(block.offsets)

    def step(into: list[list[Variable]], k: Any) -> None:
        offset = entry(offsets + k)
        weights = [load(right + k * right_step + vector * LANES) for vector in range(vectors)]
        if vectors == TILE_VECTORS:
            for line in range(PREFETCHED_LINES):
                prefetch(Pointer(ahead) + k * ahead_step + line * LINE, level=2)
        accumulate(into, [left + offset for left in lefts], weights)

    # A multiply-add takes four cycles, so a small tile keeps several sets of sums going at once.
    ways = min(max(8 // (rows * vectors), 1), 4)
    sets = [sums, *([[Variable(0) for _ in row] for row in sums] for _ in range(ways - 1))]
    rounds = block.depth // ways
    for k in loop(rounds):
        for way, each in enumerate(sets):
            step(each, k * ways + way)
    if ways > 1:
        for k in loop(block.depth - rounds * ways):
            step(sums, rounds * ways + k)
        for row, vector in product(range(rows), range(vectors)):
            sums[row][vector].value = reduce(add, [each[row][vector].value for each in sets])


def _add(sums: list[list[Variable]], base: Any, table: Any) -> None:
    for addend, row in zip(_row_pointers(base, table, len(sums)), sums, strict=True):
        for vector, total in enumerate(row):
            total.value += load(addend + vector * LANES)


def _epilogue(block: Block, first: Any, sums: list[list[Variable]]) -> None:
    rows, columns = len(sums), range(len(sums[0]))
    with when(block.resumes != 0):
        _add(sums, block.out, block.out_rows + first)
    activate(block, chain(*sums))
    with when(block.addend != 0):
        _add(sums, block.addend, block.addend_rows + first)

    low, high, pool, out_rows = block.low, block.high, block.pool, block.out_rows + first
    with when(pool == 0):
        for out, row in zip(_row_pointers(block.out, out_rows, rows), sums, strict=True):
            for vector in columns:
                store(out + vector * LANES, clip(row[vector].value, low, high))
    for count in (2, 4):  # lowering puts the pixels of a pool in consecutive rows
        with when(pool == count):
            for corner, vector in product(range(0, rows - count + 1, count), columns):
                place = entry(out_rows + corner) + vector * LANES
                values = [row[vector].value for row in sums[corner : corner + count]]
                largest = reduce(maximum, values)
                store(block.out + place, clip(largest, low, high))
                if count == 4:
                    with when(block.argmax != 0):
                        store(block.argmax + place, first_equal(values, largest))


@traced
def _all_tiles(block: Block) -> None:
    for vectors, most_rows in TILE_ROWS.items():
        with when(block.vectors == vectors):
            bias = [Variable(0) for _ in range(vectors)]
            with when(block.bias != 0):
                for vector, each in enumerate(bias):
                    each.value = load(block.bias + vector * LANES)

            # Each tile fetches its share of the next panel, so that memory is never idle.
            ahead_step = block.right_step // ((block.count + most_rows - 1) // most_rows)
            most = PREFETCHED_LINES * LINE
            ahead_step = choose(ahead_step < most, ahead_step, most)
            ahead = Variable(block.ahead, INT)
            done = Variable(0, INT)
            for rows in (most_rows, 4, 2, 1):
                tiles = (block.count - done.value) // rows
                if rows == 6:  # two tiles of four rows do better than one of six and one of two
                    tiles -= choose((block.count - 6 * tiles == 2) & (tiles > 0), 1, 0)
                if rows % 4:  # a pool must not straddle two tiles
                    tiles = choose(block.pool <= (0 if rows % 2 else 2), tiles, 0)
                for _ in loop(tiles):
                    sums = [[Variable(each.value) for each in bias] for _ in range(rows)]
                    _multiply(block, done.value, sums, ahead.value, ahead_step)
                    _epilogue(block, done.value, sums)
                    done.value += rows
                    ahead.value += ahead_step * block.depth


@kernel
def multiply(block: Block, _task: int, _tasks: int, _images: int, _scratch: int) -> None:
    _all_tiles(block)
