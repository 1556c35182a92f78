"""The helper threads. They spin in native code while there is work, and sleep when there is none.

They are plain Python threads, because Numba's own pools die in a forked child or when two Python
threads use them at once.
"""

import ctypes
import os
import sys
import threading
from functools import cache
from queue import SimpleQueue
from typing import Any

from cnndsl_plugins.numba_backend import memory
from cnndsl_plugins.numba_backend.arguments.schedule import BOARD_HEAD, BOARD_STEP
from cnndsl_plugins.numba_backend.runtime.library import kernel_addresses

# Numba's calling convention: slots for a result and an error, the record, and four integers.
KERNEL = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 7)
_unused = memory.allocate(0)
SLOT = 4 * memory.address_of(_unused)
if sys.platform == "win32":
    _yielding = ctypes.windll.kernel32.SwitchToThread
else:
    _yielding = ctypes.CDLL(None).sched_yield
_GIVE_WAY = ctypes.cast(_yielding, ctypes.c_void_p).value
PATIENCE = 30_000  # idle spins, about half a millisecond, before a helper sleeps


@cache
def native(name: str) -> Any:
    """A kernel as a function of (SLOT, SLOT, record's byte address, …). It releases the GIL."""
    return KERNEL(kernel_addresses()[name])


class ThreadPool:
    """One caller at a time may use it. Any other runs all its tasks itself, to the same result."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._memory = memory.allocate((BOARD_HEAD + 2 * threads) * BOARD_STEP)
        self.board = memory.address_of(self._memory)
        self.reset()

    def reset(self) -> None:
        self.in_use = threading.Lock()
        self._alarms: list[SimpleQueue[None]] = []  # unlike Events, safe from Ctrl-C
        self._memory[:] = 0
        self._memory[:4].view("i8")[:] = self.threads, _GIVE_WAY

    def wake(self) -> None:
        while len(self._alarms) < self.threads - 1:
            self._alarms.append(SimpleQueue())
            arguments = (len(self._alarms), self._alarms[-1], native("work"))
            threading.Thread(target=self._help, args=arguments, name="cnndsl", daemon=True).start()
        for alarm in self._alarms:
            if alarm.empty():
                alarm.put(None)

    def _help(self, thread: int, alarm: SimpleQueue[None], work: Any) -> None:
        while True:
            alarm.get()
            work(SLOT, SLOT, 4 * self.board, self.board, thread, PATIENCE, 0)


@cache
def thread_pool_of(threads: int) -> ThreadPool:
    team = ThreadPool(threads)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=team.reset)  # a child has none of its parent's threads
    return team
