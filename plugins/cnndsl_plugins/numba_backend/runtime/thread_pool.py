"""The thread pool. Its threads spin in native code while there is work, and then sleep.

They are plain Python threads, because Numba's own pools die in a forked child or when two Python
threads use them at once.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from itertools import count
from queue import SimpleQueue
from typing import Any

from cnndsl.cores import usable_cores
from cnndsl.errors import LimitError
from cnndsl_plugins.numba_backend import memory
from cnndsl_plugins.numba_backend.arguments.schedule import BOARD_HEAD, BOARD_STEP
from cnndsl_plugins.numba_backend.runtime.library import entry_point

if sys.platform == "win32":
    _yielding = ctypes.windll.kernel32.SwitchToThread
else:
    _yielding = ctypes.CDLL(None).sched_yield
_GIVE_WAY = ctypes.cast(_yielding, ctypes.c_void_p).value
PATIENCE = 30_000  # idle spins, about half a millisecond, before a thread sleeps


class ThreadPool:
    """One caller at a time may use it. Any other runs all its tasks itself, to the same result."""

    def __init__(self, threads: int) -> None:
        self.threads = threads  # with the caller's own
        self._memory = memory.allocate((BOARD_HEAD + 2 * threads) * BOARD_STEP)
        self._board = memory.pointer_to(self._memory)
        self.reset()

    def reset(self) -> None:
        self._in_use = threading.Lock()
        self._alarms: list[SimpleQueue[None]] = []  # unlike Events, safe from Ctrl-C
        self._memory[:] = 0
        self._memory[:4].view("i8")[:] = self.threads, _GIVE_WAY

    def run(self, native: Callable[..., None], job: Any, arrays: Any, images: Any) -> None:
        if self._in_use.locked():
            native(job, arrays, images, None)
            return
        with self._in_use:
            while len(self._alarms) < self.threads - 1:
                self._start_thread()
            for alarm in self._alarms:
                if alarm.empty():
                    alarm.put(None)
            native(job, arrays, images, self._board)

    def _start_thread(self) -> None:
        self._alarms.append(SimpleQueue())
        arguments = (len(self._alarms), self._alarms[-1], entry_point("work"))
        try:
            threading.Thread(target=self._work, args=arguments, name="cnndsl", daemon=True).start()
        except RuntimeError:
            self._alarms.pop()
            message = f"the system would not start {self.threads} threads"
            raise LimitError(message, "ask for fewer with `--threads` or `threads=`") from None

    def _work(self, thread: int, alarm: SimpleQueue[None], work: Callable[..., None]) -> None:
        while True:
            alarm.get()
            work(self._board, *map(ctypes.c_int64, (thread, PATIENCE, 0)))


def thread_pool_of(threads: int) -> ThreadPool:
    """No more threads than cores, since the rest would only spin while these wait for a turn."""
    return _shared_pool(min(threads, usable_cores()))


@cache
def _shared_pool(threads: int) -> ThreadPool:
    pool = ThreadPool(threads)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=pool.reset)  # a child has none of its parent's threads
    return pool


class Turns:
    """Lets as many callers run at once as there are cores. More would only need more arenas.

    It uses plain locks, since Ctrl-C can lose a Semaphore's permit, and new ones after a fork.
    """

    def __init__(self) -> None:
        self._locks: dict[int, list[threading.Lock]] = {}
        self._waiting = count()

    def next(self) -> threading.Lock:
        locks = self._locks.get(os.getpid()) or self._locks.setdefault(
            os.getpid(), [threading.Lock() for _ in range(usable_cores())]
        )
        for lock in locks:
            if not lock.locked():
                return lock
        return locks[next(self._waiting) % len(locks)]
