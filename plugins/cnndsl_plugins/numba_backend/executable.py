"""A compiled Program. It plans for a size of batch when it first meets one."""

import os
import threading
from collections.abc import Mapping, Sequence

import numpy as np

from cnndsl import StepTiming
from cnndsl.cores import usable_cores
from cnndsl.ops import Array, Program, Weight
from cnndsl_plugins.numba_backend import memory, profiling
from cnndsl_plugins.numba_backend.lowering.analysis import analyse
from cnndsl_plugins.numba_backend.lowering.batching import Batching, BatchingRule
from cnndsl_plugins.numba_backend.lowering.constants import ConstantPool
from cnndsl_plugins.numba_backend.lowering.program import lower
from cnndsl_plugins.numba_backend.passes.pipeline import run_passes
from cnndsl_plugins.numba_backend.plan import Plan
from cnndsl_plugins.numba_backend.runtime.instance import Instance
from cnndsl_plugins.numba_backend.runtime.thread_pool import Turns

SMALL_ARENA = 4 << 20  # bytes; any number of callers may have one this small, with no waiting

_planning = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child could never finish another thread's plan
    os.register_at_fork(
        before=_planning.acquire,
        after_in_parent=_planning.release,
        after_in_child=_planning.release,
    )


class NativeExecutable:
    def __init__(self, program: Program, weights: Mapping[str, Array], threads: int | None) -> None:
        self._threads = threads or usable_cores()
        self._constants = ConstantPool(weights, program.updates)
        self.program = run_passes(program, self._constants)
        self._facts = analyse(self.program, self._constants)
        self._rule = BatchingRule(self.program, self._threads)
        self._counted = next((i for i, each in enumerate(program.inputs) if each.batched), None)
        self._state: dict[str, Array] = {}
        self._orders = {
            each.op.key: order
            for each, order in self._facts.packed.items()
            if isinstance(each.op, Weight)
        }
        for name, tensor in program.updates.items():
            values = np.asarray(weights[name], tensor.dtype)
            values = self._orders[name].pack(values) if name in self._orders else values
            cells = self._constants.pool.placed(values)
            self._state[name] = memory.as_array(cells, values.shape, values.dtype)
        self._plans: dict[tuple[int, int], Plan] = {}
        # A caller takes an instance for as long as it runs, so that threads never share buffers.
        self._idle: dict[Batching, list[Instance]] = {}
        # The same lists, by the number of images: for small arenas, and for all.
        self._small: dict[int, list[Instance]] = {}
        self._by_images: dict[int, list[Instance]] = {}
        self._turns = Turns()

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        images = 1 if self._counted is None else len(inputs[self._counted])
        if (idle := self._small.get(images)) is None:
            return self._run_in_turn(images, inputs)
        instance = self._take(idle, images)
        outputs = instance.run(images, inputs)
        idle.append(instance)
        return outputs

    def _run_in_turn(self, images: int, inputs: Sequence[Array]) -> tuple[Array, ...]:
        if (idle := self._by_images.get(images)) is None:
            idle = self._by_images[images] = self._idle.setdefault(self._rule.for_batch(images), [])
        with self._turns.next():
            instance = self._take(idle, images)
            outputs = instance.run(images, inputs)
            idle.append(instance)
        if instance.arena_bytes < SMALL_ARENA:
            self._small[images] = idle
        return outputs

    def _take(self, idle: list[Instance], images: int) -> Instance:
        try:
            return idle.pop()
        except IndexError:
            pass  # planning goes on outside, so that its errors do not seem to come from this one
        return Instance(self.plan_for(images), self._state, self._rule.for_batch(images).copies)

    def plan_for(self, images: int) -> Plan:
        return self.plan(*self._rule.for_batch(images)[:2])

    def plan(self, capacity: int, threads: int) -> Plan:
        if (key := (capacity, threads)) not in self._plans:
            with _planning:
                if key not in self._plans:
                    self._plans[key] = lower(self.program, self._facts, self._constants, *key)
        return self._plans[key]

    def state(self) -> dict[str, Array]:
        return {
            name: (self._orders[name].unpack(values) if name in self._orders else values).copy()
            for name, values in self._state.items()
        }

    def profile(self, *inputs: Array) -> Sequence[StepTiming]:
        self(*inputs)  # which checks them
        images = 1 if self._counted is None else len(inputs[self._counted])
        copies = min(self._rule.for_batch(images).copies, usable_cores())
        instance = Instance(self.plan_for(images), self._state)
        return profiling.time_steps(instance, images, inputs, copies)

    def peak_flops(self) -> float:
        return profiling.measure_peak(self._threads)
