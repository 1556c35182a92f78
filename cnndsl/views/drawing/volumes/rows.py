"""Rows of the volumes style: how wide their columns are, and where a long grid is wrapped."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from cnndsl.views.drawing.boxes import Box
from cnndsl.views.drawing.volumes.lanes import Cell, Grid
from cnndsl.views.drawing.volumes.solids import Solid
from cnndsl.views.drawing.wrapping import edge_crossings, wrapped

TRACK = 3.5  # between lines that run side by side
MARGIN = 7  # at each end of a row, for the line that carries on in the next
_GAP, _GUTTER = 3, 13  # between columns; and where lines change lanes between them
_MOST_STRETCH = 1.45
_JOIN_COST = 1  # in rows, of a break before a join, whose lines would meet in the margin


@dataclass(eq=False)
class Column:
    cells: list[Cell]
    width: float
    gutter: float = _GAP  # before it
    x: float = 0  # of its middle

    @property
    def left(self) -> float:
        return self.x - self.width / 2

    @property
    def right(self) -> float:
        return self.x + self.width / 2

    @property
    def turn(self) -> float:
        """Where the lines that enter it change lanes."""
        return self.left - self.gutter / 2 - 1


class RowEdge(NamedTuple):
    """An edge from one row to another, and the columns of its ends."""

    tail: Box
    head: Box
    start: Column
    end: Column


@dataclass(eq=False)
class Row:
    columns: list[Column]
    # In a pyramid: the edges between this row and those above, and the boxes where any such ends.
    edges: list[RowEdge] = field(default_factory=list)
    tops: set[Box] = field(default_factory=set)
    feet: set[Box] = field(default_factory=set)
    sides: set[Box] = field(default_factory=set)

    @property
    def returning(self) -> list[Cell]:
        """The cells at the end of the row before that this one reads, from the bottom up."""
        own = self.columns[0].cells
        sources = {source for cell in own for source in cell.inputs if source not in own}
        return sorted(sources, key=lambda cell: -cell.lane)

    def place(self, left: float) -> None:
        for column in self.columns:
            column.x = left + column.width / 2 + column.gutter * (column is not self.columns[0])
            left = column.right

    def stretch(self, factor: float) -> None:
        for column in self.columns:
            column.x, column.width = column.x * factor, column.width * factor
            column.gutter *= factor


def columns_of(grid: Grid, solids: Mapping[Box, Solid]) -> list[Column]:
    columns = []
    for cells in grid:
        width = max((solids[cell.box].width for cell in cells if not cell.is_dummy), default=0)
        turns = any(source.lane != cell.lane for cell in cells for source in cell.inputs)
        columns.append(Column(cells, width, _GUTTER if turns else _GAP))
    return columns


def wrap(columns: list[Column], room: float) -> list[Row]:
    """As few rows as can be, each stretched towards the width of `room`."""
    steps = [[cell.box for cell in column.cells if not cell.is_dummy] for column in columns]
    margins = [MARGIN + TRACK * (count - 1) if count else 0 for count in edge_crossings(steps)]
    ends = [0, *accumulate(column.gutter + column.width for column in columns)]

    def length(start: int, stop: int) -> float:
        return ends[stop] - ends[start] - columns[start].gutter + margins[start] + margins[stop]

    penalties = [1 + _JOIN_COST * any(cell.inputs[1:] for cell in it.cells) for it in columns]
    lines, rows = wrapped(steps, penalties, length, room, room), []
    for line in lines:
        rows.append(row := Row(columns[line]))
        row.place(0)
        spare = max(room - length(line.start, line.stop), 0)
        row.stretch(min(1 + spare / row.columns[-1].right, _MOST_STRETCH if lines[1:] else 1.15))
        row.place(margins[line.start])
    return rows


def route_skips_on_top(row: Row, solids: Mapping[Box, Solid]) -> None:
    """Let a lone skip leave and land on top of its solids, where they are free."""
    used = set(row.tops)
    for before, column in zip(row.columns, row.columns[1:], strict=False):
        links = [(it, cell) for cell in column.cells for it in cell.inputs if it.lane != cell.lane]
        if len(links) != 1:
            continue
        ((tail, head),) = links
        low, high, home = (tail, head, before) if tail.lane > head.lane else (head, tail, column)
        blocked = any(high.lane <= cell.lane < low.lane for cell in home.cells)
        if low is tail:  # what each pass of a loop reads forks where the loop's bracket starts
            entered = {it for cell in column.cells for it in cell.box.groups} - {*tail.box.groups}
            blocked |= bool(solids[low.box].sign) or any(group.times > 1 for group in entered)
        if low.is_dummy or low.box in used or blocked:
            continue
        used.add(low.box)
        corner = Cell(tail.box, [tail], is_dummy=True, lane=high.lane)
        head.inputs[head.inputs.index(tail)] = corner
        home.cells = sorted([*home.cells, corner], key=lambda cell: cell.lane)
