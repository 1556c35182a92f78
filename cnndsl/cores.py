"""How many cores this process can keep busy."""

import ctypes
import os
import sys
from functools import cache
from math import ceil

from cnndsl.cgroups import limits_in


@cache
def usable_cores() -> int:
    """Those that it may run on, or fewer under a container's CPU quota."""
    quotas = limits_in("cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us"), "cpu.max")
    granted = (ceil(quota / period) for quota, period in quotas if quota > 0)
    return min([_affinity() or os.cpu_count() or 1, *granted])


def _affinity() -> int:
    """How many cores the process is pinned to, or 0 if it is not. macOS pins nothing."""
    if sys.platform == "win32":
        own, every, this_process = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_void_p(-1)
        ctypes.windll.kernel32.GetProcessAffinityMask(
            this_process, *map(ctypes.byref, (own, every))
        )
        # A mask holds 64 cores at most, so a full one does not count the machine's.
        return own.value.bit_count() if own.value != every.value else 0
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
