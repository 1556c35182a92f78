"""An Instance: a Plan that has been given memory and threads, and runs in one native call."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cnndsl.ops import Array, Shape
from cnndsl_plugins.numba_backend import memory
from cnndsl_plugins.numba_backend.arguments.fields import field_kinds, layout
from cnndsl_plugins.numba_backend.arguments.schedule import Job
from cnndsl_plugins.numba_backend.plan import Plan
from cnndsl_plugins.numba_backend.runtime.callbacks import Callbacks
from cnndsl_plugins.numba_backend.runtime.library import entry_point, kernel_addresses
from cnndsl_plugins.numba_backend.runtime.loader import load
from cnndsl_plugins.numba_backend.runtime.thread_pool import thread_pool_of

# Asking NumPy for an array's address takes a microsecond, as long as copying about this much.
STAGED_BYTES = 16_384


class _Call(NamedTuple):
    """What is worked out ahead for one size of batch, as a small network runs in microseconds."""

    input_shapes: list[Shape]
    output_shapes: list[Shape]
    staging: list[Array]  # for a small batch, stand-ins of known address for the caller's arrays
    table: Any  # their addresses and the number of images, as C takes them
    images: Any


class Instance:
    """For one caller at a time. With several `copies`, each thread takes whole chunks of a batch
    through memory of its own. `state` is the memory of the weights that the plan updates."""

    def __init__(self, plan: Plan, state: Mapping[str, Array], copies: int = 1) -> None:
        self.plan, self._state = plan, state
        is_shared = any(step.tasks > 1 for step in plan.steps)
        thread_pool = thread_pool_of(copies if copies > 1 else plan.threads if is_shared else 1)
        self._thread_pool = thread_pool if thread_pool.threads > 1 else None
        self._memory, self._callbacks = memory.Pool(), Callbacks()
        copies = min(copies, thread_pool.threads)
        self.arena_bytes = copies * plan.arena_bytes
        self.workspaces = [
            load(plan, state, thread_pool.threads // copies, self._memory, self._callbacks)
            for _ in range(copies)
        ]
        self._job = memory.pointer_to(self._new_job())
        self._native = self._callbacks.around(entry_point("run"))
        self._table = (ctypes.c_uint64 * len(plan.inputs + plan.outputs))()
        self._staging: list[Array] = []
        self._calls: dict[int, _Call] = {}

    def _new_job(self) -> Array:
        job, kernels = np.zeros(1, layout(Job)), kernel_addresses()
        table = np.array([memory.address_of(each) for each in self.workspaces], np.int64)
        job["workspaces"] = memory.address_of(self._memory.placed(table))
        job["workspace_count"], job["capacity"] = len(table), self.plan.capacity
        for name in field_kinds(Job).keys() & kernels.keys():
            job[name] = kernels[name]
        return self._memory.placed(job)

    def run(self, images: int, inputs: Sequence[Array]) -> tuple[Array, ...]:
        shapes, results, staging, table, count = self._calls.get(images) or self._prepare(images)
        # The kernels trust these arrays, so no other kind may get past.
        given = [inputs[0].shape] if len(inputs) == 1 else [each.shape for each in inputs]
        if given != shapes:
            raise ValueError(f"the Program needs inputs of {shapes}")
        if not staging:
            return self._run_in_place(images, inputs, results)
        if len(inputs) == 1:
            staging[0][...] = inputs[0]
        else:
            for array, values in zip(staging, inputs, strict=False):
                array[...] = values
        if self._thread_pool is None:
            self._native(self._job, table, count, None)
        else:
            self._thread_pool.run(self._native, self._job, table, count)
        if len(results) == 1:
            return (staging[-1].copy(),)
        return tuple(each.copy() for each in staging[len(inputs) :])

    def _run_in_place(
        self, images: int, inputs: Sequence[Array], results: list[Shape]
    ) -> tuple[Array, ...]:
        arrays = [
            _in_whole_cells(np.asarray(given, wanted.dtype, order="C"))
            for given, wanted in zip(inputs, self.plan.inputs, strict=True)
        ]
        outputs = [
            np.empty(shape, each.dtype)
            for shape, each in zip(results, self.plan.outputs, strict=True)
        ]
        self.call(images, arrays + outputs)
        return tuple(outputs)

    def call(self, images: int, arrays: Sequence[Array]) -> None:
        """`arrays` are the inputs and then the outputs: contiguous, and of the plan's types."""
        for index, array in enumerate(arrays):
            self._table[index] = _address(array)
        arguments = self._job, self._table, ctypes.c_int64(images)
        if self._thread_pool is None:
            self._native(*arguments, None)
        else:
            self._thread_pool.run(self._native, *arguments)

    def _prepare(self, images: int) -> _Call:
        types, inputs = self.plan.inputs + self.plan.outputs, len(self.plan.inputs)
        shapes, staging = [each.shape_for(images) for each in types], []
        if all(each.bytes_for(images) <= STAGED_BYTES for each in types):
            self._staging = self._staging or [
                self._memory.allocate(STAGED_BYTES // 4) for _ in types
            ]
            staging = list(map(memory.as_array, self._staging, shapes, (t.dtype for t in types)))
        addresses = (ctypes.c_uint64 * len(staging))(*(each.ctypes.data for each in staging))
        table, count = ctypes.byref(addresses), ctypes.c_int64.from_param(images)
        self._calls[images] = _Call(shapes[:inputs], shapes[inputs:], staging, table, count)
        return self._calls[images]


def _address(array: Array) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # read-only or empty; this way takes three times as long
        return array.ctypes.data


def _in_whole_cells(array: Array) -> Array:
    return array if array.flags.aligned and array.itemsize >= 4 else array.copy()
