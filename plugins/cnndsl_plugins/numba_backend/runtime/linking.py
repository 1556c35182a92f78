"""Linking: gives a plan's buffers real memory, and writes its records where kernels read them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cnndsl_plugins.numba_backend import memory
from cnndsl_plugins.numba_backend.arguments.fields import (
    Address,
    Records,
    Routine,
    field_kinds,
    layout,
)
from cnndsl_plugins.numba_backend.arguments.schedule import Binding
from cnndsl_plugins.numba_backend.runtime.library import kernel_addresses

# Until it is linked, an address in a buffer is PLANNED + the buffer's number * SPAN + an offset.
PLANNED, SPAN = 1 << 60, 1 << 36


def buffer_of(address: int) -> int | None:
    return (address - PLANNED) // SPAN if address >= PLANNED else None


def addresses_in(record: Any) -> Iterator[int]:
    for name, kind in field_kinds(type(record)).items():
        if kind is Address:
            yield getattr(record, name)
        elif kind is Records:
            for each in getattr(record, name):
                yield from addresses_in(each)


class Linker:
    """`bases` maps a buffer to its address, and `callers` to (which array, floats per image)."""

    def __init__(
        self,
        pool: memory.Pool,
        bases: dict[int, int] | None = None,
        callers: dict[int, tuple[int, int]] | None = None,
    ) -> None:
        self.bases, self.callers = bases or {}, callers or {}
        self.bindings: list[Binding] = []
        self.pool = pool
        self.kernels = kernel_addresses()

    def write(self, records: Sequence[Any] | int) -> int:
        """The address of `records`, written one after another. An address is taken as written."""
        if isinstance(records, int):
            return records
        if not records:
            return 0
        kinds, dtype = field_kinds(type(records[0])), layout(type(records[0]))
        cells = self.pool.allocate(len(records) * dtype.itemsize // 4)
        start = memory.address_of(cells)
        written = cells[: len(records) * dtype.itemsize // 4].view(dtype)
        assert dtype.fields
        for index, record in enumerate(records):
            values = []
            for name, kind in kinds.items():
                value = getattr(record, name)
                if kind is Records:
                    value = self.write(value)
                elif kind is Routine and isinstance(value, str):
                    value = self.kernels[value]
                elif kind is Address and value >= PLANNED:
                    field = start + (index * dtype.itemsize + dtype.fields[name][1]) // 4
                    value = self._resolve(value, field)
                values.append(value)
            with np.errstate(over="ignore"):
                written[index] = tuple(values)
        return start

    def _resolve(self, address: int, field: int) -> int:
        buffer, offset = divmod(address - PLANNED, SPAN)
        if buffer in self.bases:
            return self.bases[buffer] + offset
        array, per_image = self.callers[buffer]
        self.bindings.append(Binding(field=field, array=array, offset=offset, per_image=per_image))
        return 0
