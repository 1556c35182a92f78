"""Runs the ops that have no kernel by their NumPy rules, called back from the table of steps."""

import ctypes
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from cnndsl.ops import Array
from cnndsl_plugins.numba_backend.plan import Fallback, Strided

# How kernels call one another: slots for a result and an error, a record, and four integers.
KERNEL = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 7)


def _lines(address: int, operand: Strided, images: int) -> Array:
    """The operand's own memory."""
    count, size = prod(operand.shape_for(images)) // operand.length, operand.dtype.itemsize
    span = ctypes.c_char * (((count - 1) * operand.stride + operand.length) * size)
    return np.ndarray(
        (count, operand.length),
        operand.dtype,
        memoryview(span.from_address(4 * address)),
        strides=(operand.stride * size, size),
    )


def _evaluate(fallback: Fallback, record: int, images: int) -> None:
    table = ctypes.c_int64.from_address(record).value  # a Callback's one field
    addresses = (ctypes.c_int64 * len(fallback.operands)).from_address(4 * table)
    *inputs, out = (
        _lines(address, operand, images)
        for address, operand in zip(addresses, fallback.operands, strict=True)
    )
    # Copies, so that an op cannot keep or change the arena.
    arrays = [
        lines.copy().reshape(operand.shape)
        for lines, operand in zip(inputs, fallback.operands, strict=False)
    ]
    with np.errstate(all="ignore"):
        out[...] = np.reshape(fallback.op.evaluate(*arrays), out.shape)


class Callbacks:
    """Those of one instance. An error cannot pass through native code, so it is raised later."""

    def __init__(self) -> None:
        self._functions: list[Any] = []
        self._failures: list[BaseException] = []

    def code_for(self, fallback: Fallback) -> int:
        failures = self._failures

        def step(*arguments: int) -> int:
            _, _, record, _task, _tasks, images, _scratch = arguments
            try:
                _evaluate(fallback, record, images)
            except BaseException as error:
                failures.append(error)
            return 0

        self._functions.append(KERNEL(step))
        return ctypes.cast(self._functions[-1], ctypes.c_void_p).value or 0

    def around(self, native: Callable[..., None]) -> Callable[..., None]:
        """`native`, but raising what its callbacks raise."""
        failures = self._failures

        def guarded(*arguments: Any) -> None:
            failures.clear()
            with _ctrl_c_held_back():
                native(*arguments)
            if failures:
                raise failures[0]

        return guarded if self._functions else native


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """It would be raised as a callback starts, and be lost with that op's result."""
    # A handler that a host program set from C is None here, and could not be put back.
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    pressed: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, frame: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)
