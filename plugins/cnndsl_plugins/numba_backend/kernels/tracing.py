"""Functions that are traced into LLVM instructions, where Numba has no way to say the thing.

A `@traced` function runs once, at compile time, on Values in place of numbers. So its Python
loops unroll and its lists become registers, while `loop` and `when` give loops and branches at
run time. Numba kernels call it like any other function.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import is_dataclass
from typing import Any, TypeVar, cast, get_type_hints

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from cnndsl_plugins.numba_backend.arguments.fields import layout
from cnndsl_plugins.numba_backend.machine import LANES

Function = TypeVar("Function", bound=Callable[..., Any])
Vector = Any  # LANES floats in one register

INT, INT32, FLOAT = ir.IntType(64), ir.IntType(32), ir.FloatType()
VECTOR, INTEGERS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT32, LANES)
KERNELS: dict[str, Callable[..., None]] = {}
# With no reference counts, wrappers or checks, the code needs nothing of Numba's to run.
OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}

_builders: list[Any] = []
_VectorType = type("VectorType", (types.Type,), {})
_vector_type = _VectorType("vector")
register_model(_VectorType)(
    type(
        "VectorModel",
        (models.PrimitiveModel,),
        {"__init__": lambda *given: models.PrimitiveModel.__init__(*given, VECTOR)},
    )
)


def builder() -> Any:
    return _builders[-1]


def raw(value: Any, kind: Any) -> Any:
    """`value` as an LLVM value of type `kind`. A scalar fills every lane of a vector."""
    if not isinstance(value, Value):
        if isinstance(kind, ir.VectorType):
            return ir.Constant(kind, [raw(value, kind.element)] * LANES)
        return ir.Constant(kind, float(value) if kind == FLOAT else int(value))
    if value.raw.type == kind or not isinstance(kind, ir.VectorType):
        return value.raw
    first = builder().insert_element(ir.Constant(kind, None), value.raw, INT32(0))
    return builder().shuffle_vector(first, first, ir.Constant(INTEGERS, None))


def _operator(for_integers: str, for_floats: str = "", swap: bool = False) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        wider = isinstance(other, Value) and isinstance(other.raw.type, ir.VectorType)
        kind = other.raw.type if wider else self.raw.type
        pair = [raw(self, kind), raw(other, kind)][:: -1 if swap else 1]
        floats = kind in (FLOAT, VECTOR)
        if not for_integers[0].isalpha():
            compare = builder().fcmp_ordered if floats else builder().icmp_signed
            return Value(compare(for_integers, *pair))
        if floats:  # `contract` lets a multiply and an add become one instruction
            return Value(getattr(builder(), for_floats)(*pair, flags=["contract"]))
        return Value(getattr(builder(), for_integers)(*pair))

    return apply


class Value:
    """A number or vector that is known only at run time."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _operator("sdiv", "fdiv"), _operator("sdiv", "fdiv", swap=True)
    __floordiv__, __and__, __or__ = _operator("sdiv"), _operator("and_"), _operator("or_")
    __lshift__, __rshift__ = _operator("shl"), _operator("ashr")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _operator("=="), _operator("!=")

    def __bool__(self) -> bool:
        raise TypeError("this is known only at run time; use `when` or `choose`")


class Variable:
    """A value that changes inside a `loop` or `when`. LLVM keeps it in a register."""

    def __init__(self, value: Any, kind: Any = VECTOR) -> None:
        self.kind = kind
        self.slot = cgutils.alloca_once(builder(), kind)
        self.value = value

    @property
    def value(self) -> Any:
        return Value(builder().load(self.slot))

    @value.setter
    def value(self, value: Any) -> None:
        builder().store(raw(value, self.kind), self.slot)


class Fields:
    """A record of arguments, read field by field."""

    def __init__(self, record: Any, raw: Any) -> None:
        self.layout, self.raw = layout(record), raw

    def __getattr__(self, name: str) -> Value:
        dtype, offset = self.layout.fields[name][:2]  # type: ignore[index]
        field = builder().gep(self.raw, [INT32(0), INT32(offset)])
        kind = FLOAT if dtype.kind == "f" else INT
        return Value(builder().load(builder().bitcast(field, kind.as_pointer())))


def as_int(value: Value) -> int:
    """Tells the type checker what Numba will see."""
    return cast(int, value)


def loop(count: Any) -> Iterator[Any]:
    with cgutils.for_range(builder(), raw(count, INT)) as running:
        yield Value(running.index)


def when(condition: Any) -> AbstractContextManager[None]:
    branch: AbstractContextManager[None] = builder().if_then(condition.raw)
    return branch


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    kind = VECTOR if isinstance(condition.raw.type, ir.VectorType) else INT
    return Value(builder().select(condition.raw, raw(if_true, kind), raw(if_false, kind)))


def opaque(integer: Any) -> Any:
    """Keeps LLVM from working out every sum with it ahead of a loop, and spilling them all."""
    return Value(builder().asm(ir.FunctionType(INT, [INT]), "", "=r,0", [integer.raw], False))


def llvm_call(name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [each.type for each in arguments])
    function = cgutils.get_or_insert_function(builder().module, signature, name)
    return Value(builder().call(function, arguments))


def numba_type(annotation: Any) -> Any:
    if isinstance(annotation, type) and is_dataclass(annotation):
        return numba.from_dtype(layout(annotation))
    known = {int: types.int64, float: types.float32, Vector: _vector_type, type(None): types.void}
    return known[annotation]


def traced(function: Function) -> Function:
    """Let Numba code call `function`, whose annotations give its types."""
    *parameters, result = get_type_hints(function).values()

    def typer(*given: Any) -> Any:
        return numba_type(result)

    def emit(context: Any, new_builder: Any, signature: Any, given: Any) -> Any:
        arguments = [
            Fields(annotation, value)
            if is_dataclass(annotation)
            else Value(context.cast(new_builder, value, kind, numba_type(annotation)))
            for value, kind, annotation in zip(given, signature.args, parameters, strict=True)
        ]
        _builders.append(new_builder)
        try:
            value = function(*arguments)
        finally:
            _builders.pop()
        return context.get_dummy_value() if value is None else value.raw

    typer.pysig = numba.core.utils.pysignature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)
    lower_builtin(function, types.VarArg(types.Any))(emit)
    return function


def kernel(function: Function, name: str | None = None) -> Function:
    """Mark an entry point. Its arguments are a record and four integers.

    For a step those are its task, the number of tasks, the number of images and the scratch.
    """
    KERNELS[name or function.__name__] = function
    return function


def inlined(function: Function) -> Function:
    """Ordinary Numba code that kernels share."""
    compiled: Function = numba.njit(function, **OPTIONS)
    return compiled
