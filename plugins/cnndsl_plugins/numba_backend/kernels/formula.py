"""Runs any chain of elementwise ops, and reductions of them, in one pass over memory.

It interprets: each instruction runs over a block that is small enough to stay in the nearest
cache, and long enough to hide the cost of choosing it. So no network needs new machine code.
"""

from functools import partial
from inspect import signature
from math import inf
from typing import Any

from cnndsl_plugins.numba_backend.arguments.formulas import (
    FUNCTIONS,
    Action,
    Formula,
    Instruction,
    Operand,
)
from cnndsl_plugins.numba_backend.arguments.precisions import FLOAT32, PRECISIONS, Element
from cnndsl_plugins.numba_backend.kernels.elements import format_of
from cnndsl_plugins.numba_backend.kernels.functions import VECTOR_FUNCTIONS
from cnndsl_plugins.numba_backend.kernels.tracing import (
    INT,
    Fields,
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
    across_lanes,
    call_code,
    ceil_divide,
    first_lanes,
    list_of,
    load,
    maximum,
    prefetch,
    read,
    share,
    splat,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES

instruction_at, operand_at = list_of(Instruction), list_of(Operand)
LOAD, LOAD_SCALARS, STORE, COUNT_IMAGES, REDUCE_ROWS, REDUCE_COLUMNS, CONVERT = map(int, Action)


@traced
def _start(operand: Operand, scratch: int, row: int, column: int) -> int:
    place = operand.address + operand.register + scratch * operand.local
    return place + row * operand.stride + column * operand.moving


def operands_at(address: int, count: int) -> list[Any]:
    return [Fields(Operand, operand_at(address, i).raw) for i in range(count)]  # type: ignore[attr-defined]


@traced
def _apply(instruction: Instruction, scratch: int, row: int, column: int, count: int) -> None:
    target, *sources, ahead = [
        (Pointer(_start(each, scratch, row, column)), each.step)
        for each in operands_at(instruction.operands, 5)
    ]
    action = instruction.action
    for code, name in enumerate(FUNCTIONS):
        function = VECTOR_FUNCTIONS[name]
        with when(action == code):
            for i in loop(count):
                prefetch(ahead[0] + i * ahead[1], level=2)
                needed = sources[: len(signature(function).parameters)]
                store(
                    target[0] + i * LANES, function(*(load(at + i * step) for at, step in needed))
                )


def _combine(largest: bool, a: Vector, b: Vector) -> Vector:
    return maximum(a, b) if largest else a + b


@traced
def _reduce_row(p: Formula, source: int, target: int, column: int, vectors: int) -> None:
    """Combine one pixel's channels, leaving the result in every lane."""
    for largest, nothing in ((False, 0.0), (True, -inf)):
        with when(p.largest == int(largest)):
            total = Variable(nothing)
            for i in loop(vectors):
                real = first_lanes(p.channels - column - i * LANES)
                total.value = _combine(
                    largest, total.value, choose(real, load(source + i * LANES), nothing)
                )
            total.value = across_lanes(partial(_combine, largest), total.value)
            with when(column > 0):
                total.value = _combine(largest, total.value, load(target))
            store(target, total.value)


@traced
def _reduce_columns(
    p: Formula, source: int, target: int, rows: int, vectors: int, ahead: int
) -> None:
    for largest, nothing in ((False, 0.0), (True, -inf)):
        with when(p.largest == int(largest)):
            for i in loop(vectors):
                total = Variable(nothing)
                for row in loop(rows):
                    at = source + (row * vectors + i) * LANES
                    prefetch(at + rows * vectors * LANES * ahead, level=2)
                    total.value = _combine(largest, total.value, load(at))
                store(target + i * LANES, _combine(largest, total.value, load(target + i * LANES)))


@traced
def _load(
    instruction: Instruction,
    source: Operand,
    target: int,
    row: int,
    rows: int,
    column: int,
    vectors: int,
) -> None:
    """Bring an operand that is strided or repeated into a register."""
    repeat, stride = source.repeat, source.stride
    at = Variable(_start(source, 0, row // repeat, column), INT)
    left = Variable(repeat - (row - row // repeat * repeat), INT)
    for r in loop(rows):
        line = target + r * vectors * LANES
        with when(instruction.action == LOAD):
            for i in loop(vectors):
                store(line + i * LANES, load(at.value + i * LANES))
        with when(instruction.action == LOAD_SCALARS):
            for i in loop(vectors):
                store(line + i * LANES, splat(read(at.value)))
        at.value += choose(left.value == 1, stride, 0)
        left.value = choose(left.value == 1, repeat, left.value - 1)


@traced
def _convert(instruction: Instruction, target: int, source: int, rows: int, vectors: int) -> None:
    call_code(instruction.convert, instruction.raw, target, source, rows, vectors)  # type: ignore[attr-defined]


def _define_conversion(name: str, element: Element, narrows: bool) -> None:
    @traced
    def convert(
        p: Instruction, target: int, source: int, stride: int, rows: int, vectors: int
    ) -> None:
        format, width = format_of(p, "x", element), vectors * LANES
        for row in loop(rows):
            register = Pointer((source if narrows else target) + row * width)
            tensor = Pointer((target if narrows else source) + row * stride, format)
            for i in loop(vectors):
                if narrows:
                    store(tensor + i * LANES, format.in_range(load(register + i * LANES)))
                else:
                    store(register + i * LANES, load(tensor + i * LANES))

    def routine(p: Instruction, target: int, source: int, rows: int, vectors: int) -> None:
        stride = operand_at(p.operands, 0 if narrows else 1).stride
        if stride == vectors * LANES:
            rows, vectors = 1, rows * vectors
        convert(p, target, source, stride, rows, vectors)

    kernel(routine, name)


for _each in PRECISIONS.values():
    if _each.stored != FLOAT32:
        _define_conversion(_each.kernel("narrow"), _each.stored, narrows=True)
        _define_conversion(_each.kernel("widen"), _each.stored, narrows=False)


@kernel
def formula(p: Formula, task: int, tasks: int, images: int, scratch: int) -> None:
    all_vectors = ceil_divide(p.channels, LANES)
    segments = images if p.per_image else 1
    segment_rows = p.pixels * images if p.batched and not p.per_image else p.pixels
    groups = segments * p.groups
    fresh = True
    for group in range(share(groups, task, tasks), share(groups, task + 1, tasks)):
        start = group // p.groups * segment_rows
        first = start + share(segment_rows, group % p.groups, p.groups)
        end = start + share(segment_rows, group % p.groups + 1, p.groups)
        for index in range(p.length):
            instruction = instruction_at(p.instructions, index)
            if instruction.action == REDUCE_COLUMNS:
                totals = _start(operand_at(instruction.operands, 0), scratch, group, 0)
                for i in range(all_vectors):
                    store(totals + i * LANES, splat(-inf if p.largest else 0.0))

        row, vector = first, 0
        while row < end:
            rows = min(p.block_rows, end - row)
            vectors, column = min(p.block_vectors, all_vectors - vector), vector * LANES
            for index in range(p.length):
                instruction = instruction_at(p.instructions, index)
                action = instruction.action
                if action < LOAD:
                    _apply(instruction, scratch, row, column, rows * vectors)
                    continue
                if instruction.once and not fresh:
                    continue
                target = operand_at(instruction.operands, 0)
                source = operand_at(instruction.operands, 1)
                into = _start(target, scratch, row, column)
                origin = _start(source, scratch, row, column)
                if action <= LOAD_SCALARS and target.step == 0:
                    store(into, splat(read(origin)))
                elif action <= LOAD_SCALARS:
                    loaded = p.block_rows if instruction.once else rows
                    _load(instruction, source, into, row, loaded, column, vectors)
                elif action == CONVERT:
                    _convert(instruction, into, origin, rows, vectors)
                elif action == COUNT_IMAGES:
                    store(into, splat(images))
                elif action == REDUCE_COLUMNS:
                    totals = _start(target, scratch, group, column)
                    _reduce_columns(p, origin, totals, rows, vectors, source.moving)
                else:
                    for r in range(rows):
                        line = origin + r * vectors * LANES
                        if action == REDUCE_ROWS:
                            _reduce_row(p, line, into + r * target.stride, column, vectors)
                        else:
                            for i in range(vectors):
                                store(into + r * target.stride + i * LANES, load(line + i * LANES))
            fresh = False
            vector += vectors
            if vector == all_vectors:
                row, vector = row + rows, 0
