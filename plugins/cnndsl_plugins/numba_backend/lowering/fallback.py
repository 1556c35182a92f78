"""Runs an op that has no kernel by its NumPy rule, called back from the table of steps."""

import ctypes

import numpy as np

from cnndsl.ops import Array, Shape, Tensor
from cnndsl_plugins.numba_backend.arguments.fields import layout
from cnndsl_plugins.numba_backend.arguments.formulas import Operand
from cnndsl_plugins.numba_backend.arguments.schedule import Callback
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.layout import View
from cnndsl_plugins.numba_backend.runtime.thread_pool import KERNEL


def _records(address: int, record: type, count: int) -> Array:
    return np.frombuffer(ctypes.string_at(address, count * layout(record).itemsize), layout(record))


def _as_array(address: int, view: View, images: int) -> Array:
    """The view's own memory, as (pixels of all images, channels)."""
    rows = view.pixels * (images if view.batched else 1)
    cells = (ctypes.c_float * ((rows - 1) * view.stride + view.channels)).from_address(4 * address)
    return np.ndarray(
        (rows, view.channels), np.float32, memoryview(cells), strides=(4 * view.stride, 4)
    )


def lower_fallback(builder: Builder, tensor: Tensor) -> None:
    views = [*map(builder.view, tensor.inputs), builder.output(tensor)]
    shapes: list[Shape] = [each.shape for each in tensor.inputs]
    failures = builder.failures

    def evaluate(
        _result: int, _error: int, record: int, _task: int, _tasks: int, images: int, _scratch: int
    ) -> int:
        try:
            operands = _records(
                4 * int(_records(record, Callback, 1)["operands"][0]), Operand, len(views)
            )
            *inputs, out = (
                _as_array(int(at), view, images)
                for at, view in zip(operands["address"], views, strict=True)
            )
            # Copies, so that an op cannot keep or change the arena.
            arrays = [
                each.copy().reshape(shape) for each, shape in zip(inputs, shapes, strict=True)
            ]
            with np.errstate(all="ignore"):
                out[...] = np.reshape(tensor.op.evaluate(*arrays), out.shape)
        except BaseException as error:  # it cannot pass through native code, so it is raised later
            failures.append(error)
        return 0

    callback = KERNEL(evaluate)
    builder.callbacks.append(callback)
    code = ctypes.cast(callback, ctypes.c_void_p).value
    builder.add(
        code, Callback(operands=[Operand(address=view.address) for view in views]), 1, "numpy"
    )
