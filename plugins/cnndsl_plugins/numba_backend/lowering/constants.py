"""What outlives a call, and is shared by the plans for every batch size: weights and tables."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np

from cnndsl import ops
from cnndsl.errors import LimitError
from cnndsl.memory import require_memory
from cnndsl.ops import Array, Program, Tensor
from cnndsl_plugins.numba_backend import memory


class ConstantPool:
    def __init__(self, weights: Mapping[str, Array], changing: Iterable[str]) -> None:
        sizes = [np.size(each) for each in weights.values()]
        # Each is held as it was given and as packed, and once more while it is being packed.
        needed = 4 * (2 * sum(sizes) + max(sizes, default=0))
        require_memory(
            needed, "packing these weights", "use the numpy backend, or a smaller network"
        )
        self._weights = weights
        self.pool = memory.Pool()
        self.state = {
            name: self.pool.placed(np.asarray(weights[name], np.float32)) for name in changing
        }
        self._kept: dict[Hashable, Array] = {}
        self._fixed: dict[Tensor, bool] = {}

    def current_state(self) -> dict[str, Array]:
        shapes = {name: np.shape(self._weights[name]) for name in self.state}
        return {
            name: self.state[name][: int(np.prod(shape))].reshape(shape).copy()
            for name, shape in shapes.items()
        }

    def is_fixed(self, tensor: Tensor) -> bool:
        """Whether its value is the same on every call, and so can be worked out now."""
        for each in ops.in_order([tensor], stop=self._fixed):
            if each in self._fixed:
                continue
            if isinstance(each.op, ops.Weight):
                self._fixed[each] = each.op.key not in self.state
            elif each.inputs:
                self._fixed[each] = not each.batched and all(
                    self._fixed[source] for source in each.inputs
                )
            else:
                self._fixed[each] = isinstance(each.op, ops.Constant)
        return self._fixed[tensor]

    def value(self, fixed: Tensor) -> Array:
        return np.asarray(Program([], [fixed]).evaluate([], self._weights)[0], np.float32)

    def keep(self, key: Hashable, make: Callable[[], Array]) -> int:
        """The address of the memory that `make` gives, which is made only once for each key."""
        if key not in self._kept:
            self._kept[key] = make()
        return memory.address_of(self._kept[key])

    def floats(self, values: Array) -> int:
        return self._by_content(np.ascontiguousarray(values, np.float32))

    def table(self, entries: Array) -> int:
        if entries.max(initial=0) > np.iinfo(np.int32).max:
            raise LimitError(
                "one layer's output would be over 8 GB", "use a smaller batch or input"
            )
        return self._by_content(np.ascontiguousarray(entries, np.int32))

    def zeros(self, count: int) -> int:
        size = 1 << count.bit_length()
        return self.keep(("zeros", size), lambda: memory.allocate(size))

    def _by_content(self, values: Array) -> int:
        return self.keep(hashlib.sha256(values.data).digest(), lambda: self.pool.placed(values))
