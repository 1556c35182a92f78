"""Lets as many callers run at once as there are cores.

More would finish no sooner, and each would need an arena of its own.
"""

import os
import threading
from itertools import count

from cnndsl.cores import usable_cores


class Turns:
    """Plain locks, since Ctrl-C can lose a Semaphore's permit, and by process, as a fork can."""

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
