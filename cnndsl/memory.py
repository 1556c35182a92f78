"""The memory that a job needs, worked out from the graph before anything is allocated."""

import ctypes
import os
import sys
from functools import cache
from math import prod

from cnndsl.cgroups import limits_in
from cnndsl.errors import LimitError
from cnndsl.ops import Program, Tensor


def available_bytes() -> int:
    """The machine's memory, or the cap on the process or its container."""
    if sys.platform == "win32":
        return _installed_bytes()
    import resource

    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([_installed_bytes(), *(cap for cap in caps if cap != resource.RLIM_INFINITY)])


@cache
def _installed_bytes() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX: its size, then ullTotalPhys
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    caps = limits_in("memory", ["memory.limit_in_bytes"], "memory.max")
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *map(min, caps)])


def require_memory(needed: int, what: str, help: str) -> None:
    if needed > (available := available_bytes()):
        raise LimitError(
            f"{what} would need {needed / 1e9:,.1f} GB of memory, "
            f"and this process may use {available / 1e9:,.1f} GB",
            help,
        )


def peak_bytes(program: Program, batch: int, scratch: bool = False, weights: bool = True) -> int:
    """The most that is alive at once when `program` runs in order.

    `scratch` adds what each op's NumPy rule holds while it works. Without `weights`, only the
    tensors that have a row for each sample count.
    """

    def size(tensor: Tensor) -> int:
        if not (weights or tensor.batched):
            return 0
        return tensor.dtype.itemsize * abs(prod(tensor.shape)) * (batch if tensor.batched else 1)

    consumers = program.consumer_counts()
    alive = peak = 0
    for tensor in program.tensors:
        alive += size(tensor)
        peak = max(peak, alive + (4 * batch * tensor.op.scratch(tensor) if scratch else 0))
        for each in tensor.inputs:
            consumers[each] -= 1
            if each.inputs and not consumers[each]:
                alive -= size(each)
    return peak
