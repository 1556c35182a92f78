"""Aligned memory, in cells of 4 bytes."""

import ctypes
from math import prod
from typing import Any

import numpy as np

from cnndsl.ops import Array, Shape
from cnndsl_plugins.numba_backend.machine import LANES, LINE, whole_lines

HUGE_PAGE = 2**19  # floats
SLAB = 4 * HUGE_PAGE


def allocate(floats: int, alignment: int = LINE) -> Array:
    """Zeros that start on a cache line, and end with room for one vector more."""
    spare = np.zeros(floats + LANES + alignment, np.float32)
    start = -address_of(spare) % alignment
    return spare[start : start + floats + LANES]


def address_of(array: Array) -> int:
    return int(array.ctypes.data) // 4


def pointer_to(array: Array) -> Any:
    """As an argument for a C function, converted ahead of the call."""
    return ctypes.byref(ctypes.c_char.from_address(array.ctypes.data))


def as_array(cells: Array, shape: Shape, dtype: np.dtype) -> Array:
    """The first of these cells, seen as an array."""
    return cells.view(np.uint8)[: prod(shape) * dtype.itemsize].view(dtype).reshape(shape)


class Pool:
    """Memory that is freed all together. It is cut from slabs so large that NumPy asks for huge
    pages, which spare the kernels misses in address translation and in the cache."""

    def __init__(self) -> None:
        self._left: Array = np.empty(0, np.float32)
        self._kept: list[Array] = []

    def allocate(self, floats: int) -> Array:
        length = whole_lines(floats + LANES)
        if length > len(self._left):
            # Slabs grow with the pool, since each ends in a huge page that is partly wasted.
            self._left = allocate(max(length, SLAB << min(len(self._kept), 3)), HUGE_PAGE)
            self._kept.append(self._left)
        memory, self._left = self._left[: floats + LANES], self._left[length:]
        return memory

    def placed(self, values: Array) -> Array:
        cells = self.allocate(-(-values.nbytes // 4))
        as_array(cells, values.shape, values.dtype)[...] = values
        return cells
