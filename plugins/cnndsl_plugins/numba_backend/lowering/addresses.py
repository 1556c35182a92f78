"""Addresses while lowering. Each is a region and an offset in one int, so rules can add to it."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any

from cnndsl_plugins.numba_backend.arguments.fields import Address, Records, field_kinds

OFFSET_BITS, INDEX_BITS = 36, 21
PACKING_BIT = OFFSET_BITS + INDEX_BITS + 3  # above the space


class Space(IntEnum):
    BUFFER = 1  # a tensor in the arena
    CONSTANT = 2
    STATE = 3
    ARRAY = 4  # one of the caller's: the inputs, and then the outputs
    RECORDS = 5
    SCRATCH = 6


Region = tuple[int, int]  # a Space, and an index in it


def start_of(space: int, index: int = 0) -> int:
    return (space << INDEX_BITS | index) << OFFSET_BITS


def region_of(address: int) -> Region:
    return divmod(int(address) % (1 << PACKING_BIT) >> OFFSET_BITS, 1 << INDEX_BITS)


def offset_of(address: int) -> int:
    return int(address) & (1 << OFFSET_BITS) - 1


def packing_of(address: int) -> int:
    """How many of the values that its offset counts fit one cell."""
    return (int(address) >> PACKING_BIT) + 1


def packed(address: int, per_cell: int) -> int:
    """The address of a cell, as one that counts narrower values."""
    return address + (per_cell - 1) * ((1 << PACKING_BIT) + offset_of(address))


def addresses_in(record: Any) -> Iterator[int]:
    for name, kind in field_kinds(type(record)).items():
        if kind is Address:
            if address := getattr(record, name):
                yield address
        elif kind is Records:
            for each in getattr(record, name):
                yield from addresses_in(each)
