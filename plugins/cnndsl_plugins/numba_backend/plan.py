"""A Plan: all that it takes to run a Program, as frozen data that holds no address.

It is laid out like an object file. `records` are the kernels' arguments, with a hole wherever an
address belongs, and each relocation says which segment fills a hole, and at what offset. Sizes
and offsets count cells of 4 bytes, but for the offsets into narrow tensors, which count values.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from cnndsl.ops import BATCH, Array, Op, Shape


@dataclass(frozen=True)
class Records:
    """The plan's own records, which refer to one another."""


@dataclass(frozen=True, eq=False)
class Constant:
    """Packed weights or an indirection buffer. It is read-only, so plans and callers share it."""

    cells: Array


@dataclass(frozen=True)
class State:
    """A weight that the Program updates."""

    name: str


@dataclass(frozen=True)
class Arena:
    """A slot that tensors take turns in. It keeps nothing from one call to the next."""

    size: int


@dataclass(frozen=True)
class Scratch:
    """Working memory, of this size for each thread."""

    size: int


@dataclass(frozen=True)
class Kernel:
    name: str


@dataclass(frozen=True)
class ArrayType:
    shape: Shape
    dtype: np.dtype

    def shape_for(self, images: int) -> Shape:
        return tuple(images if size == BATCH else size for size in self.shape)

    def bytes_for(self, images: int) -> int:
        return prod(self.shape_for(images)) * self.dtype.itemsize


@dataclass(frozen=True)
class Strided(ArrayType):
    """An array that lies as lines of `length` values, which start `stride` values apart."""

    length: int
    stride: int


@dataclass(frozen=True, eq=False)
class Fallback:
    """An op that has no kernel, so that the runtime must call its NumPy rule."""

    op: Op
    operands: tuple[Strided, ...]  # the inputs, and then the result


Segment = Records | Constant | State | Arena | Scratch | Kernel | Fallback


@dataclass(frozen=True)
class StepInfo:
    title: str
    layers: str
    fused: tuple[str, ...]
    macs: int
    tasks: int


@dataclass(frozen=True, eq=False)
class Plan:
    inputs: tuple[ArrayType, ...]
    outputs: tuple[ArrayType, ...]
    capacity: int  # the most images that one pass through the steps takes
    threads: int  # the most that may share a step
    steps: tuple[StepInfo, ...]
    segments: tuple[Segment, ...]
    records: bytes
    relocations: Array  # rows of (the hole's cell, segment, values to a cell, offset)
    entry: int  # where the Workspace lies in the records

    @property
    def arena_bytes(self) -> int:
        return 4 * sum(each.size for each in self.segments if isinstance(each, Arena))

    def relocate(self, records: Array, starts: Array) -> None:
        """Fill the holes in a copy of the records, given the cell at which each segment starts."""
        holes, segments, per_cell, offsets = self.relocations.T
        records.view(np.int64)[holes // 2] = starts[segments] * per_cell + offsets
