"""A loop for each of the COMPILED formulas, whose values never leave the registers."""

from typing import Any

from cnndsl_plugins.numba_backend.arguments.compiled_formulas import (
    COMPILED,
    CompiledFormula,
    Term,
    leaves_of,
)
from cnndsl_plugins.numba_backend.kernels.formula import operands_at
from cnndsl_plugins.numba_backend.kernels.functions import VECTOR_FUNCTIONS
from cnndsl_plugins.numba_backend.kernels.tracing import Vector, kernel, loop, traced
from cnndsl_plugins.numba_backend.kernels.vector import (
    Pointer,
    load,
    prefetch,
    read,
    share,
    splat,
    store,
)
from cnndsl_plugins.numba_backend.machine import LANES

ROWS = 4  # that share one load of each channel's values and sums


def _value(term: Term, known: dict[Term, Vector]) -> Vector:
    if term not in known:
        known[term] = VECTOR_FUNCTIONS[term[0]](*(_value(each, known) for each in term[1:]))
    return known[term]


def _define(name: str, results: list[Term]) -> None:
    leaves, sums = leaves_of(results), [each for each in results if each[0] == "sum"]
    tensors, stored = (
        [each for each in leaves if each.isupper()],
        [each for each in results if each not in sums],
    )

    @traced
    def some_rows(p: CompiledFormula, group: int, first: int, count: int) -> None:
        operands = dict(
            zip(results + leaves, operands_at(p.operands, len(results + leaves)), strict=True)
        )
        starts = {term: Pointer(each.address) for term, each in operands.items()}
        strides, vectors, ahead = (
            {term: each.stride for term, each in operands.items()},
            p.vectors,
            p.ahead,
        )
        numbers = {each: splat(read(starts[each])) for each in leaves if each.isdigit()}
        for each in sums:
            starts[each] += group * strides[each]
            for vector in loop(vectors):
                store(starts[each] + vector * LANES, splat(0))

        def run(start: Any, rows: int, column: Any) -> None:
            shared = {
                each: load(starts[each] + column)
                for each in leaves + sums
                if each in sums or each.islower()
            }
            for row in range(rows):
                at = {
                    each: starts[each] + ((start + row) * strides[each] + column)
                    for each in tensors + stored
                }
                for each, place in at.items():
                    prefetch(place + ahead * strides[each], level=2)
                known = numbers | shared | {each: load(at[each]) for each in tensors}
                for each in sums:
                    shared[each] += _value(each[1], known)
                for each in stored:
                    store(at[each], _value(each, known))
            for each in sums:
                store(starts[each] + column, shared[each])

        whole = count // ROWS * ROWS
        for rows, start, blocks in (
            (ROWS, first, count // ROWS),
            (1, first + whole, count - whole),
        ):
            for block in loop(blocks):
                for vector in loop(vectors):
                    run(start + block * rows, rows, vector * LANES)

    def sweep(p: CompiledFormula, task: int, tasks: int, images: int, _scratch: int) -> None:
        rows = p.pixels * images if p.batched else p.pixels
        for group in range(share(p.groups, task, tasks), share(p.groups, task + 1, tasks)):
            first = share(rows, group, p.groups)
            some_rows(p, group, first, share(rows, group + 1, p.groups) - first)

    kernel(sweep, name)


for _name, _results in COMPILED.items():
    _define(_name, _results)
