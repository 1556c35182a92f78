"""The image: a library's plans and constants as one block of cells, which holds no address."""

import numpy as np

from cnndsl.ops import Array
from cnndsl_plugins.numba_backend import plan
from cnndsl_plugins.numba_backend.arguments.fields import layout
from cnndsl_plugins.numba_backend.arguments.handle import (
    FIRST_KERNEL,
    IMAGE,
    STATUS,
    WORKSPACE,
    ZEROS,
)
from cnndsl_plugins.numba_backend.arguments.matrices import Lookup
from cnndsl_plugins.numba_backend.machine import LANES, LINE, whole_lines


def is_blank(cells: Array) -> bool:
    return not cells.view(np.int32).any()


def offset_in(record: type, field: str) -> int:
    """In bytes."""
    return int(layout(record).fields[field][1])  # type: ignore[index]


class Image:
    def __init__(self) -> None:
        self.parts: dict[int, Array] = {}  # by their first cell
        self.cells = LINE  # the first line is left for a mark, to find it by in an object file
        self.zeros = 0  # cells of them, as for padding, which take no room in the file
        self.kernels: list[str] = []
        self._starts: dict[int, int] = {}
        self._plans: dict[plan.Plan, dict[str, int]] = {}

    def add(self, values: Array) -> int:
        """The cell at which they start. Plans share their constants, and so does the image."""
        if id(values) not in self._starts:
            self._starts[id(values)], self.parts[self.cells] = self.cells, values
            self.cells += whole_lines(-(-values.nbytes // 4))
        return self._starts[id(values)]

    def add_plan(self, added: plan.Plan) -> dict[str, int]:
        """The fields of a Choice that say where it is, and how much memory it runs in."""
        if added not in self._plans:
            self._plans[added] = self._lay_out(added)
        return self._plans[added]

    def _lay_out(self, added: plan.Plan) -> dict[str, int]:
        records = np.frombuffer(added.records, np.int32).copy()
        arenas = [whole_lines(it.size + LANES) for it in added.segments if type(it) is plan.Arena]
        *arena_starts, scratch_start = np.cumsum([whole_lines(len(records)), *arenas]).tolist()
        places, scratch = [], 0  # for each segment, a base and a start
        for segment in added.segments:
            match segment:
                case plan.Constant(cells) if is_blank(cells):
                    self.zeros = max(self.zeros, cells.size)
                    places.append((ZEROS, 0))
                case plan.Constant(cells):
                    places.append((IMAGE, self.add(cells)))
                case plan.Arena():
                    places.append((WORKSPACE, arena_starts.pop(0)))
                case plan.Scratch(scratch):
                    places.append((WORKSPACE, scratch_start))
                case plan.Kernel(name):
                    places.append((self._base_of(name), 0))
                case plan.Fallback():  # only an embedding's is left
                    places.append((self._base_of("flag_wrong_index"), 0))
                case _:
                    assert segment == plan.Records()
                    places.append((WORKSPACE, 0))
        bases, starts = np.array(places).T
        added.relocate(records, starts)
        holes, segments, per_cell, _ = added.relocations.T
        table = np.stack([holes, bases[segments], per_cell], 1).astype(np.int32)
        for number, segment in enumerate(added.segments):
            if isinstance(segment, plan.Fallback):
                distance = (offset_in(Lookup, "refuse") - offset_in(Lookup, "operands")) // 4
                operands = holes[segments == number] - distance
                records.view(np.int64)[operands // 2] = 0
                table[np.isin(holes, operands), 1] = STATUS
        return {
            "capacity": added.capacity,
            "records": self.add(records),
            "record_cells": len(records),
            "relocations": self.add(table),
            "relocation_count": len(table),
            "entry": added.entry,
            "cells": scratch_start + LINE,  # a kernel may touch one vector past its scratch
            "scratch": scratch,
        }

    def _base_of(self, kernel: str) -> int:
        if kernel not in self.kernels:
            self.kernels.append(kernel)
        return FIRST_KERNEL + self.kernels.index(kernel)

    def copy_to(self, memory: Array) -> None:
        for start, values in self.parts.items():
            memory[4 * start :][: values.nbytes] = values.reshape(-1).view(np.uint8)
