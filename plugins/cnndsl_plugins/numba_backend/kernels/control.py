"""What threads need of the processor: atomic counters, pausing, calls and the float mode."""

from llvmlite import ir

from cnndsl_plugins.numba_backend.kernels.tracing import (
    INT,
    INT32,
    Value,
    Variable,
    as_int,
    builder,
    llvm_call,
    raw,
    traced,
)
from cnndsl_plugins.numba_backend.kernels.vector import call_code, pointer
from cnndsl_plugins.numba_backend.machine import IS_X86, TRIPLE


@traced
def atomic_get(address: int) -> int:
    return as_int(Value(builder().load_atomic(pointer(address, INT), "acquire", 8)))


@traced
def atomic_set(address: int, value: int) -> None:
    builder().store_atomic(raw(value, INT), pointer(address, INT), "release", 8)


@traced
def atomic_add(address: int, amount: int) -> int:
    return as_int(
        Value(builder().atomic_rmw("add", pointer(address, INT), raw(amount, INT), "acq_rel"))
    )


@traced
def pause() -> None:
    if IS_X86:
        llvm_call("llvm.x86.sse2.pause", ir.VoidType())
    elif TRIPLE.startswith(("aarch64", "arm64")):
        llvm_call("llvm.aarch64.isb", ir.VoidType(), INT32(15))


@traced
def set_float_mode(mode: int) -> None:
    if IS_X86:
        llvm_call("llvm.x86.sse.ldmxcsr", ir.VoidType(), Variable(mode, INT).slot)


@traced
def flush_tiny_numbers() -> int:
    """Round results below 1e-38 to zero, as some x86 processors take a hundred cycles over each.

    The rest of the mode is the default, whatever traps the caller has on. Gives the caller's.
    """
    mode = Variable(0, INT)
    if IS_X86:
        llvm_call("llvm.x86.sse.stmxcsr", ir.VoidType(), mode.slot)
    set_float_mode(0x1F80 | 0x8000)
    return as_int(mode.value)


@traced
def call_kernel(code: int, record: int, a: int, b: int, c: int, d: int) -> None:
    call_code(code, pointer(record, INT), a, b, c, d)
