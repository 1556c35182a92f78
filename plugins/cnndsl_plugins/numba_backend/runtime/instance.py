"""A plan that has been given memory, ready to run in one native call."""

import ctypes
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median

from cnndsl.ops import Array
from cnndsl.plugging.backend import StepTiming
from cnndsl_plugins.numba_backend import memory
from cnndsl_plugins.numba_backend.arguments.fields import layout
from cnndsl_plugins.numba_backend.arguments.schedule import Job, Step, Workspace
from cnndsl_plugins.numba_backend.lowering.builder import Builder
from cnndsl_plugins.numba_backend.runtime.library import kernel_addresses
from cnndsl_plugins.numba_backend.runtime.linking import Linker
from cnndsl_plugins.numba_backend.runtime.thread_pool import SLOT, ThreadPool, native


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """It would be raised as a callback starts, and be lost with that op's result."""
    if threading.current_thread() is not threading.main_thread():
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


class Instance:
    """For one caller at a time. With several `copies`, each thread has buffers of its own."""

    def __init__(self, plan: Builder, copies: int, team: ThreadPool) -> None:
        self.plan = plan
        is_parallel = copies > 1 or (
            plan.threads > 1 and any(each.step.tasks > 1 for each in plan.steps)
        )
        self._team = team if is_parallel else None
        self._pool = memory.Pool()
        self._spaces = [self._workspace() for _ in range(copies)]
        call = self._pool.allocate(6)
        self._call = call[:6].data.cast("B").cast("q")
        job = Job(
            workspaces=self._spaces,
            workspace_count=copies,
            capacity=plan.capacity,
            call=memory.address_of(call),
        )
        self._record = 4 * Linker(self._pool).write([job])
        # Small networks run in microseconds, so even the arguments are converted ahead of time.
        slots = [ctypes.byref(ctypes.c_char.from_address(at)) for at in (SLOT, SLOT, self._record)]
        self._native = partial(ctypes.CFUNCTYPE(ctypes.c_int32)(kernel_addresses()["run"]), *slots)

    def _workspace(self) -> Workspace:
        plan = self.plan
        bases = memory.lay_out(plan.lifetimes(), self._pool)
        linker = Linker(self._pool, bases | plan.written_in_place, plan.callers)
        steps = linker.write([each.step for each in plan.steps])
        scratch = self._pool.allocate(plan.scratch * plan.threads)
        return Workspace(
            steps=steps,
            step_count=len(plan.steps),
            bindings=linker.bindings,
            binding_count=len(linker.bindings),
            scratch=memory.address_of(scratch),
            scratch_size=plan.scratch,
        )

    def run(self, images: int, arrays: tuple[Array, ...]) -> None:
        """`arrays` are the inputs and then the outputs: contiguous float32 of the right sizes."""
        call, team = self._call, self._team
        start = self._with_callbacks if self.plan.callbacks else self._native
        call[0], call[1], call[2] = images, 0, id(arrays)
        if team is None or team.in_use.locked():
            start()
        else:
            with team.in_use:
                team.wake()
                call[1] = team.board
                start()

    def _with_callbacks(self) -> None:
        with _ctrl_c_held_back():
            self._native()
            failures = self.plan.failures[:]
            self.plan.failures.clear()
        if failures:
            raise failures[0]

    def profile(self, images: int, arrays: tuple[Array, ...]) -> list[StepTiming]:
        """Each step's median time for the whole batch, from one chunk that is run step by step."""
        self.run(images, arrays)
        plan, space, share_out = self.plan, self._spaces[0], native("share_out")
        chunk = min(images, plan.capacity)
        native("run_steps")(SLOT, SLOT, self._record, 0, 0, chunk, 0)  # binds the first chunk
        team = (self._team if plan.threads > 1 else None) or ThreadPool(1)
        rounds: list[list[float]] = []
        with team.in_use:
            while len(rounds) < 5 or (len(rounds) < 200 and sum(map(sum, rounds)) < 0.5):
                rounds.append([])
                for index in range(len(plan.steps)):
                    step = 4 * space.steps + index * layout(Step).itemsize
                    team.wake()
                    start = time.perf_counter()
                    share_out(
                        SLOT, SLOT, step, team.board, chunk, space.scratch, space.scratch_size
                    )
                    rounds[-1].append(time.perf_counter() - start)
        repeats = images / chunk / len(self._spaces)
        return [
            StepTiming(
                each.layers,
                each.title,
                each.fused,
                2 * each.macs * images,
                median(seconds) * repeats,
                each.title == "numpy",
            )
            for each, seconds in zip(plan.steps, zip(*rounds, strict=True), strict=True)
        ]
