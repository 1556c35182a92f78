"""Linking: writes the steps' records out, with each address as a segment and an offset."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from cnndsl.ops import Program
from cnndsl_plugins.numba_backend import plan
from cnndsl_plugins.numba_backend.arguments.fields import (
    Address,
    Records,
    Routine,
    field_kinds,
    layout,
)
from cnndsl_plugins.numba_backend.arguments.schedule import Binding, Workspace
from cnndsl_plugins.numba_backend.lowering.addresses import (
    Space,
    offset_of,
    packing_of,
    region_of,
    start_of,
)
from cnndsl_plugins.numba_backend.lowering.arena import lifetimes
from cnndsl_plugins.numba_backend.lowering.builder import Builder


def link(builder: Builder, program: Program) -> plan.Plan:
    steps = builder.steps
    arrays = tuple(plan.ArrayType(t.shape, t.dtype) for t in (*program.inputs, *program.outputs))
    linker = _Linker(builder, arrays, list(program.updates))
    first_step = linker.write(steps.records)  # and so finds the bindings
    workspace = Workspace(
        steps=first_step,
        step_count=len(steps.records),
        bindings=linker.bindings,
        binding_count=len(linker.bindings),
        scratch=start_of(Space.SCRATCH),
        scratch_size=steps.scratch,
    )
    with np.errstate(over="ignore"):
        entry = offset_of(linker.write([workspace]))
        records = linker.records()
    relocations = np.array(linker.relocations, np.int64)
    relocations.flags.writeable = False
    return plan.Plan(
        inputs=arrays[: len(program.inputs)],
        outputs=arrays[len(program.inputs) :],
        capacity=builder.capacity,
        threads=builder.threads,
        steps=tuple(steps.infos),
        segments=tuple(linker.segments),
        records=records,
        relocations=relocations,
        entry=entry,
    )


class _Linker:
    def __init__(
        self, builder: Builder, arrays: Sequence[plan.ArrayType], state: list[str]
    ) -> None:
        self._builder, self._arrays, self._state = builder, arrays, state
        self._slots, self._places = builder.buffers.lay_out(lifetimes(builder.steps.records))
        self._lists: list[tuple[type, list[tuple[Any, ...]]]] = []
        self._size = 0
        self._numbers: dict[Hashable, int] = {}
        self.segments: list[plan.Segment] = []
        self.relocations: list[tuple[int, int, int, int]] = []
        self.bindings: list[Binding] = []

    def records(self) -> bytes:
        return b"".join(np.array(rows, layout(kind)).tobytes() for kind, rows in self._lists)

    def write(self, records: Sequence[Any]) -> int:
        """The address of `records`, written one after another."""
        if not records:
            return 0
        kind, start = type(records[0]), self._size
        dtype, rows = layout(kind), list[tuple[Any, ...]]()
        assert dtype.fields
        self._lists.append((kind, rows))
        self._size += len(records) * dtype.itemsize // 4
        for index, record in enumerate(records):
            row = []
            for name, field in field_kinds(kind).items():
                value = getattr(record, name)
                if value and (field is Address or field is Records or field is Routine):
                    hole = start + (index * dtype.itemsize + dtype.fields[name][1]) // 4
                    if field is Routine:
                        self._relocate_code(hole, value)
                    else:
                        self._relocate(hole, self.write(value) if field is Records else value)
                    value = 0
                row.append(value or 0)
            rows.append(tuple(row))
        return start_of(Space.RECORDS) + start

    def _relocate_code(self, hole: int, code: str | plan.Fallback) -> None:
        if code not in self._numbers:
            self._add_segment(code, plan.Kernel(code) if isinstance(code, str) else code)
        self.relocations.append((hole, self._numbers[code], 1, 0))

    def _relocate(self, hole: int, address: int) -> None:
        region, offset, per_cell = region_of(address), offset_of(address), packing_of(address)
        space, index = region
        if alias := self._builder.buffers.alias_of(region):
            return self._relocate(hole, alias + offset)
        if space == Space.ARRAY:  # known only when the plan is called
            per_image = self._arrays[index].bytes_for(1) - self._arrays[index].bytes_for(0)
            field = start_of(Space.RECORDS) + hole
            binding = Binding(field=field, array=index, offset=offset, per_image=per_image // 4)
            return self.bindings.append(binding)
        if space == Space.BUFFER:
            index, start = self._places[region]
            offset += start * per_cell
        if (space, index) not in self._numbers:
            self._add_segment((space, index), self._segment(Space(space), index))
        return self.relocations.append((hole, self._numbers[space, index], per_cell, offset))

    def _add_segment(self, key: Hashable, segment: plan.Segment) -> None:
        self._numbers[key] = len(self.segments)
        self.segments.append(segment)

    def _segment(self, space: Space, index: int) -> plan.Segment:
        match space:
            case Space.BUFFER:
                return plan.Arena(self._slots[index])
            case Space.CONSTANT:
                return plan.Constant(self._builder.constants[index])
            case Space.STATE:
                return plan.State(self._state[index])
            case Space.SCRATCH:
                return plan.Scratch(self._builder.steps.scratch)
        return plan.Records()
