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
    tensors, channels = list(filter(str.isupper, leaves)), list(filter(str.islower, leaves))
    stored, terms = [each for each in results if each not in sums], results + leaves

    @traced
    def some_rows(p: CompiledFormula, group: int, first: int, count: int) -> None:
        operands = dict(zip(terms, operands_at(p.operands, len(terms)), strict=True))
        starts: dict[Term, Any] = {term: Pointer(each.address) for term, each in operands.items()}
        strides = {term: each.stride for term, each in operands.items()}
        numbers = {each: splat(read(starts[each])) for each in filter(str.isdigit, leaves)}
        vectors, ahead = p.vectors, p.ahead
        for each in sums:
            starts[each] += group * strides[each]
            for vector in loop(vectors):
                store(starts[each] + vector * LANES, splat(0))

        def run(rows: list[Any], column: Any) -> None:
            shared = {each: load(starts[each] + column) for each in channels + sums}
            for row in rows:
                at = {it: starts[it] + (row * strides[it] + column) for it in tensors + stored}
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
        for size, start, end in ((ROWS, 0, whole), (1, whole, count)):
            for block in loop((end - start) // size):
                for vector in loop(vectors):
                    run([first + start + block * size + i for i in range(size)], vector * LANES)

    def sweep(p: CompiledFormula, task: int, tasks: int, images: int, _scratch: int) -> None:
        rows = p.pixels * images if p.batched else p.pixels
        for group in range(share(p.groups, task, tasks), share(p.groups, task + 1, tasks)):
            first = share(rows, group, p.groups)
            some_rows(p, group, first, share(rows, group + 1, p.groups) - first)

    kernel(sweep, name)


for _name, _results in COMPILED.items():
    _define(_name, _results)
