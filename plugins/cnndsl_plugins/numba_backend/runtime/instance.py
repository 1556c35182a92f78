"""An Instance: a Plan that has been given memory and threads, and runs in one native call."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cnndsl.ops import Array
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


class _Staged(NamedTuple):
    """Arrays of known address for one small size of batch, and the arguments that run them."""

    inputs: list[Array]
    outputs: list[Array]
    table: Any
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
        self._staging: list[Array] = []
        self._staged: dict[int, _Staged] = {}

    def _new_job(self) -> Array:
        job, kernels = np.zeros(1, layout(Job)), kernel_addresses()
        table = np.array([memory.address_of(each) for each in self.workspaces], np.int64)
        job["workspaces"] = memory.address_of(self._memory.placed(table))
        job["workspace_count"], job["capacity"] = len(table), self.plan.capacity
        for name in field_kinds(Job).keys() & kernels.keys():
            job[name] = kernels[name]
        return self._memory.placed(job)

    def run(self, images: int, inputs: Sequence[Array]) -> tuple[Array, ...]:
        staged = self._staged.get(images) or self._stage(images)
        if staged is None:
            return self._run_in_place(images, inputs)
        arrays, outputs, table, count = staged
        if len(inputs) != len(arrays):
            raise self._misfit(images)
        for index, given in enumerate(inputs):
            array = arrays[index]
            if given.shape != array.shape:
                raise self._misfit(images)
            array[...] = given
        if self._thread_pool is None:
            self._native(self._job, table, count, None)
        else:
            self._thread_pool.run(self._native, self._job, table, count)
        return (outputs[0].copy(),) if len(outputs) == 1 else tuple(map(np.copy, outputs))

    def _run_in_place(self, images: int, inputs: Sequence[Array]) -> tuple[Array, ...]:
        # The kernels trust these arrays, so no other kind may get past.
        if [each.shape for each in inputs] != [each.shape_for(images) for each in self.plan.inputs]:
            raise self._misfit(images)
        arrays = [
            _in_whole_cells(np.asarray(given, wanted.dtype, order="C"))
            for given, wanted in zip(inputs, self.plan.inputs, strict=True)
        ]
        outputs = [np.empty(each.shape_for(images), each.dtype) for each in self.plan.outputs]
        self.call(images, arrays + outputs)
        return tuple(outputs)

    def call(self, images: int, arrays: Sequence[Array]) -> None:
        """`arrays` are the inputs and then the outputs: contiguous, and of the plan's types."""
        arguments = self._job, _addresses(arrays), ctypes.c_int64(images)
        if self._thread_pool is None:
            self._native(*arguments, None)
        else:
            self._thread_pool.run(self._native, *arguments)

    def _stage(self, images: int) -> _Staged | None:
        types, count = self.plan.inputs + self.plan.outputs, len(self.plan.inputs)
        if any(each.bytes_for(images) > STAGED_BYTES for each in types):
            return None
        self._staging = self._staging or [self._memory.allocate(STAGED_BYTES // 4) for _ in types]
        arrays = [
            memory.as_array(cells, each.shape_for(images), each.dtype)
            for cells, each in zip(self._staging, types, strict=True)
        ]
        # Small networks run in microseconds, so even the arguments are converted ahead of time.
        table, number = ctypes.byref(_addresses(arrays)), ctypes.c_int64.from_param(images)
        self._staged[images] = _Staged(arrays[:count], arrays[count:], table, number)
        return self._staged[images]

    def _misfit(self, images: int) -> ValueError:
        shapes = [each.shape_for(images) for each in self.plan.inputs]
        return ValueError(f"the Program needs inputs of {shapes}")


def _in_whole_cells(array: Array) -> Array:
    return array if array.flags.aligned and array.itemsize >= 4 else array.copy()


def _addresses(arrays: Sequence[Array]) -> Any:
    return (ctypes.c_uint64 * len(arrays))(*[each.ctypes.data for each in arrays])
