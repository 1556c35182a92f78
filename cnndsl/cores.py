"""How many cores this process can keep busy."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path, PurePosixPath


@cache
def usable_cores() -> int:
    """Those that it may run on, or fewer under a container's CPU quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min([cores, *cpu_quotas(Path("/"))])


def cpu_quotas(root: Path) -> Iterator[int]:
    """In cores, the quota of each control group that holds this process, and of those above."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if not controllers:  # version 2
            files = ["cpu.max"]
        elif "cpu" in controllers.split(","):
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        inside = PurePosixPath(group.lstrip("/"))
        for each in (inside, *inside.parents):
            folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / each
            with suppress(OSError, ValueError):  # it is not mounted here, or it says "max"
                words = " ".join((folder / name).read_text() for name in files).split()
                quota, period = map(int, words)
                if quota > 0:
                    yield ceil(quota / period)
