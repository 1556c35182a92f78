"""The epilogue's activations. Each is a routine of its own, or every tile would hold them all."""

from collections.abc import Iterable

from llvmlite import ir

from cnndsl_plugins.numba_backend.arguments.formulas import ACTIVATIONS
from cnndsl_plugins.numba_backend.arguments.images import Epilogue
from cnndsl_plugins.numba_backend.kernels.functions import VECTOR_FUNCTIONS
from cnndsl_plugins.numba_backend.kernels.tracing import (
    FLOAT,
    INT,
    VECTOR,
    Value,
    Variable,
    builder,
    kernel,
    loop,
    traced,
    when,
)
from cnndsl_plugins.numba_backend.kernels.vector import Pointer, call_code, load, splat, store
from cnndsl_plugins.numba_backend.machine import LANES


def activate(epilogue: Epilogue, sums: Iterable[Variable]) -> None:
    """Put `sums` through the epilogue's routine, if it has one, by way of the stack."""
    sums = list(sums)
    with when(epilogue.leaks != 0):  # which is too short to be worth a call
        for each in sums:
            each.value = VECTOR_FUNCTIONS["leaky_relu"](each.value, splat(epilogue.slope))
    with when(epilogue.activation != 0):
        with builder().goto_entry_block():  # Numba's own way would clear it on every call
            stack = builder().alloca(ir.ArrayType(VECTOR, len(sums)))
        values = Pointer(builder().bitcast(stack, FLOAT.as_pointer()))
        for index, each in enumerate(sums):
            store(values + index * LANES, each.value)
        address = Value(builder().ptrtoint(stack, INT)) >> 2
        call_code(epilogue.activation, epilogue.raw, address, len(sums), 0, 0)  # type: ignore[attr-defined]
        for index, each in enumerate(sums):
            each.value = load(values + index * LANES)


def _define(name: str) -> None:
    function = VECTOR_FUNCTIONS[name]

    @traced
    def apply(address: int, count: int) -> None:
        values = Pointer(address)
        for index in loop(count):
            store(values + index * LANES, function(load(values + index * LANES)))

    def routine(_epilogue: Epilogue, address: int, count: int, _a: int, _b: int) -> None:
        apply(address, count)

    kernel(routine, name)


for _name in ACTIVATIONS:
    _define(_name)
