"""The constant pool: packed weights and tables, shared by the plans for every size of batch."""

import hashlib
from collections.abc import Callable, Container, Hashable, Mapping

import numpy as np

from cnndsl.errors import LimitError
from cnndsl.memory import require_memory
from cnndsl.ops import Array, Bfloat16
from cnndsl.passes import FixedValues
from cnndsl_plugins.numba_backend import memory
from cnndsl_plugins.numba_backend.arguments.precisions import BFLOAT16, WIDE, Element, Storage
from cnndsl_plugins.numba_backend.lowering.addresses import Space, start_of


def encoded(values: Array, element: Element) -> Array:
    """Filters as a kernel reads them. Integers must already be whole."""
    if element == BFLOAT16:
        return (Bfloat16().evaluate(values).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(f"i{4 // element.per_lane}") if element.is_integer else values


class ConstantPool(FixedValues):
    def __init__(self, weights: Mapping[str, Array], changing: Container[str]) -> None:
        super().__init__(weights, changing)
        sizes = [np.size(each) for each in weights.values()]
        # Each is held as it was given and as packed, and once more while it is being packed.
        needed = 4 * (2 * sum(sizes) + max(sizes, default=0))
        require_memory(
            needed, "packing these weights", "use the numpy backend, or a smaller network"
        )
        self.pool = memory.Pool()
        self._constants: list[Array] = []
        self._addresses: dict[Hashable, int] = {}

    def __getitem__(self, index: int) -> Array:
        return self._constants[index]

    def keep(self, key: Hashable, make: Callable[[], Array]) -> int:
        """The address of the memory that `make` gives, which is made only once for each key."""
        if key not in self._addresses:
            cells = make()
            cells.flags.writeable = False
            self._constants.append(cells)
            self._addresses[key] = start_of(Space.CONSTANT, len(self._constants) - 1)
        return self._addresses[key]

    def floats(self, values: Array) -> int:
        return self._by_content(np.ascontiguousarray(values, np.float32))

    def table(self, entries: Array) -> int:
        if entries.max(initial=0) > np.iinfo(np.int32).max:
            raise LimitError(
                "one layer's output would be over 8 GB", "use a smaller batch or input"
            )
        return self._by_content(np.ascontiguousarray(entries, np.int32))

    def zeros(self, count: int, storage: Storage = WIDE) -> int:
        """The first cell of at least this many values."""
        size = 1 << count.bit_length()

        def fill() -> Array:
            cells = memory.allocate(size)
            if storage.zero:
                cells.view(f"u{4 // storage.per_lane}")[:] = storage.zero
            return cells

        return self.keep(("zeros", size, storage.zero), fill)

    def _by_content(self, values: Array) -> int:
        return self.keep(hashlib.sha256(values.data).digest(), lambda: self.pool.placed(values))
