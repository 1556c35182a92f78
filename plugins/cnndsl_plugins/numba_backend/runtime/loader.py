"""Loading: gives each of a Plan's segments an address, and fills the holes in its records."""

from collections.abc import Mapping
from typing import assert_never

import numpy as np

from cnndsl.memory import require_memory
from cnndsl.ops import Array
from cnndsl_plugins.numba_backend import memory, plan
from cnndsl_plugins.numba_backend.arguments.fields import layout
from cnndsl_plugins.numba_backend.arguments.precisions import group_of
from cnndsl_plugins.numba_backend.arguments.schedule import Workspace
from cnndsl_plugins.numba_backend.machine import LINE
from cnndsl_plugins.numba_backend.runtime.callbacks import Callbacks
from cnndsl_plugins.numba_backend.runtime.library import kernel_addresses


def load(
    loaded: plan.Plan,
    state: Mapping[str, Array],
    threads: int,
    pool: memory.Pool,
    callbacks: Callbacks,
) -> Array:
    """The plan's Workspace record, ready for `threads` to run. All that it needs is in `pool`."""
    require_memory(loaded.arena_bytes, "this batch", "use a smaller batch or input")
    records = pool.placed(np.frombuffer(loaded.records, np.uint8))[: len(loaded.records) // 4]

    def address_of(segment: plan.Segment) -> int:
        match segment:
            case plan.Records():
                return memory.address_of(records)
            case plan.Constant(cells):  # it may have been read back from a file, to anywhere
                at = cells.ctypes.data
                return memory.address_of(pool.placed(cells)) if at % (4 * LINE) else at // 4
            case plan.State(name):
                return memory.address_of(state[name])
            case plan.Arena(size):
                return memory.address_of(pool.allocate(size))
            case plan.Scratch(size):
                return memory.address_of(pool.allocate(size * threads))
            case plan.Kernel(name):
                return kernel_addresses(group_of(name))[name]
            case plan.Fallback():
                return callbacks.code_for(segment)
        assert_never(segment)

    loaded.relocate(records, np.array([address_of(each) for each in loaded.segments], np.int64))
    dtype = layout(Workspace)
    return records[loaded.entry :][: dtype.itemsize // 4].view(dtype)
