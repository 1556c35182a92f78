"""A compiled Program. It plans for a size of batch when it first meets one."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cnndsl.ops import BATCH, FLOAT32, Array, Program, Shape
from cnndsl.plugging.backend import READY, StepTiming
from cnndsl_plugins.numba_backend import machine
from cnndsl_plugins.numba_backend.lowering.batching import Batching, BatchingRule
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.lowering.constants import ConstantPool
from cnndsl_plugins.numba_backend.lowering.program import lower
from cnndsl_plugins.numba_backend.passes.fusion import fuse
from cnndsl_plugins.numba_backend.peak import measure_peak
from cnndsl_plugins.numba_backend.runtime.instance import Instance
from cnndsl_plugins.numba_backend.runtime.thread_pool import thread_pool_of

_planning = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child could never finish another thread's plan
    os.register_at_fork(
        before=_planning.acquire,
        after_in_parent=_planning.release,
        after_in_child=_planning.release,
    )


@dataclass(frozen=True, slots=True)
class Prepared:
    """All that a call needs for one size of batch."""

    batching: Batching
    input_shapes: list[Shape]
    output_shapes: list[Shape]
    idle: list[Instance]  # a caller takes one, so that threads never share buffers


class NativeExecutable:
    def __init__(self, program: Program, weights: Mapping[str, Array], threads: int | None) -> None:
        self._team = thread_pool_of(threads or machine.CORES)
        self._constants = ConstantPool(weights, program.updates)
        self._program = fuse(program, self._constants)
        self._rule = BatchingRule(self._program, self._team.threads)
        self._counted = next((i for i, each in enumerate(program.inputs) if each.batched), None)
        self._plans: dict[Batching, Builder] = {}
        self._idle: dict[Batching, list[Instance]] = {}
        self._prepared: dict[int, Prepared] = {}

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        images = 1 if self._counted is None else len(inputs[self._counted])
        prepared = self._prepared.get(images) or self._prepare(images)
        if len(inputs) != len(prepared.input_shapes):
            raise ValueError(f"the Program has {len(prepared.input_shapes)} inputs")
        # The kernels trust these arrays, so no other kind may get past.
        for index, array in enumerate(inputs):
            if array.shape != prepared.input_shapes[index]:
                raise ValueError(f"the Program needs inputs of {prepared.input_shapes}")
            if array.dtype is not FLOAT32 or array.flags.num & READY != READY:
                inputs = (
                    *inputs[:index],
                    np.array(array, FLOAT32, order="C"),
                    *inputs[index + 1 :],
                )
        outputs: tuple[Array, ...] = ()
        for shape in prepared.output_shapes:
            outputs += (np.empty(shape, FLOAT32),)
        try:
            job = prepared.idle.pop()
        except IndexError:
            job = self._link(prepared.batching)
        job.run(images, inputs + outputs)
        prepared.idle.append(job)
        return outputs

    def _prepare(self, images: int) -> Prepared:
        batching = self._rule.for_batch(images)
        input_shapes, output_shapes = (
            [tuple(images if size == BATCH else size for size in each.shape) for each in tensors]
            for tensors in (self._program.inputs, self._program.outputs)
        )
        idle = self._idle.setdefault(batching, [])
        return self._prepared.setdefault(
            images, Prepared(batching, input_shapes, output_shapes, idle)
        )

    def _link(self, batching: Batching) -> Instance:
        capacity, copies = batching
        with _planning:
            # A plan that calls Python keeps that code's errors, so two callers must not share it.
            if batching not in self._plans or self._plans[batching].callbacks:
                threads = self._team.threads // copies
                self._plans[batching] = lower(self._program, self._constants, capacity, threads)
            return Instance(self._plans[batching], copies, self._team)

    def state(self) -> dict[str, Array]:
        return self._constants.current_state()

    def profile(self, *inputs: Array) -> Sequence[StepTiming]:
        arrays = tuple(np.array(each, FLOAT32, order="C") for each in (*inputs, *self(*inputs)))
        images = 1 if self._counted is None else len(inputs[self._counted])
        return self._link(self._rule.for_batch(images)).profile(images, arrays)

    def peak_flops(self) -> float:
        return measure_peak(self._team)
