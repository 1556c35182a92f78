"""Memory planning: buffers that are never alive together share a slot, to stay in cache."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass
from heapq import heapify, heappop, heappush

from cnndsl_plugins.numba_backend.arguments.schedule import Step
from cnndsl_plugins.numba_backend.lowering.addresses import (
    Region,
    Space,
    addresses_in,
    region_of,
    start_of,
)
from cnndsl_plugins.numba_backend.machine import LINE


@dataclass
class Lifetime:
    first: int  # the first and last step that use a region
    last: int


def lifetimes(steps: Iterable[Step]) -> dict[Region, Lifetime]:
    found: dict[Region, Lifetime] = {}
    for index, step in enumerate(steps):
        for region in map(region_of, addresses_in(step)):
            found.setdefault(region, Lifetime(index, index)).last = index
    return found


class Buffers:
    """The memory that a plan's steps have asked for."""

    def __init__(self) -> None:
        self._sizes: dict[Region, int] = {}
        self._aliases: dict[Region, int] = {}
        # For a buffer, those that its first step reads value by value, and so could write over.
        self.overwritable: dict[Region, list[Region]] = {}

    def new(self, cells: int) -> int:
        address = start_of(Space.BUFFER, len(self._sizes))
        self._sizes[region_of(address)] = cells
        return address

    def alias(self, buffer: Region, address: int) -> bool:
        """Let a buffer be the memory at `address`, unless it already is some other."""
        return self._aliases.setdefault(buffer, address) == address

    def alias_of(self, region: Region) -> int | None:
        return self._aliases.get(region)

    def lay_out(
        self, alive: dict[Region, Lifetime]
    ) -> tuple[list[int], dict[Region, tuple[int, int]]]:
        """The size of each slot, and each buffer's slot and offset.

        A buffer lies in the middle of its slot. Threads split a tensor in its middle too, so a
        core keeps writing to memory that it owns, and need not take it from its neighbour's cache.
        """
        sizes = {
            buffer: self._sizes[buffer]
            for buffer in sorted(alive, key=lambda each: alive[each].first)
            if buffer in self._sizes and buffer not in self._aliases
        }
        slots: list[int] = []
        free: list[tuple[int, int, int]] = []  # (size, -last step, slot): the warmest first
        busy: list[tuple[int, int]] = []  # a heap of (last step, slot)
        slot_of: dict[Region, int] = {}
        for buffer, size in sizes.items():
            while busy and busy[0][0] < alive[buffer].first:
                last, slot = heappop(busy)
                insort(free, (slots[slot], -last, slot))
            spent = [
                (alive[buffer].first, slot_of[each])
                for each in self.overwritable.get(buffer, ())
                if sizes.get(each) == size and alive[each].last == alive[buffer].first
            ]
            if spent:  # which saves fetching the lines that it writes
                _, slot = busy.pop(busy.index(spent[0]))
                heapify(busy)
            elif free:  # the tightest fit, or else the slot that has to grow the least
                *_, slot = free.pop(bisect_left(free, (min(size, free[-1][0]),)))
            else:
                slot = len(slots)
                slots.append(0)
            slot_of[buffer], slots[slot] = slot, max(slots[slot], size)
            heappush(busy, (alive[buffer].last, slot))
        return slots, {
            buffer: (slot, (slots[slot] - sizes[buffer]) // (2 * LINE) * LINE)
            for buffer, slot in slot_of.items()
        }
