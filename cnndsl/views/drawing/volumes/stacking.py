"""How high each row, lane and bracket of the volumes style lies: as close as the others allow."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import inf

from cnndsl.views.drawing.boxes import Box
from cnndsl.views.drawing.volumes.brackets import Bracket
from cnndsl.views.drawing.volumes.lanes import Cell
from cnndsl.views.drawing.volumes.pyramid import is_multiscale
from cnndsl.views.drawing.volumes.rows import TRACK, Row, RowEdge
from cnndsl.views.drawing.volumes.solids import Solid

_GAP = 4
_SHAFT = 9  # of an arrow between rows, before and after its bend
_HEADROOM = 3  # beside a line, so that an arrow from it has a shaft

Item = Cell | Bracket
Extent = tuple[float, float, float, float]  # left, right, top and foot


class Skyline:
    """Sets each row as high as it can lie under those before, with room for the lines between."""

    def __init__(self) -> None:
        self.ys: dict[Item, float] = {}
        self.tracks: dict[RowEdge | Row, float] = {}  # the y of a line that runs between two rows
        self._feet: list[Extent] = []

    def add(self, row: Row, brackets: Sequence[Bracket], solids: Mapping[Box, Solid]) -> None:
        ys = _stack(row, brackets, solids)
        extents = [(*it.span, ys[it], ys[it] + it.height) for it in brackets]
        for before, column in zip([row.columns[0], *row.columns], row.columns, strict=False):
            for cell in column.cells:
                up, down = _reach(cell, solids)
                extents.append((column.left, column.right, ys[cell] - up, ys[cell] + down))
                extents += [(column.x, inf, ys[cell], ys[cell])] * (cell.box in row.sides)
                for y in (
                    ys[it] for source in cell.inputs if source in ys for it in (source, cell)
                ):
                    extents.append((before.x, column.x, y, y + _GAP))
        if row.returning:
            self.tracks[row] = self._lowest(-inf, inf) + _GAP
            clear = TRACK * (len(row.returning) - 1) + _SHAFT * row.columns[0].cells[0].is_dummy
            self._feet = [(-inf, inf, 0, self.tracks[row] + clear)]
        for edge in (it for it in row.edges if not is_multiscale(it.head)):
            left, right = sorted((edge.start.x, edge.end.x))
            self.tracks[edge] = self._lowest(left, right) + _SHAFT
            self._feet.append((left, right, 0, self.tracks[edge] + _SHAFT - _GAP))
        shift = max(self._lowest(left, right) - top for left, right, top, _ in extents) + _GAP
        self._feet += [(left, right, 0, foot + shift) for left, right, _, foot in extents]
        self.ys |= {item: y + shift for item, y in ys.items()}

    def _lowest(self, left: float, right: float) -> float:
        under = (it[3] for it in self._feet if it[0] < right + _GAP and left - _GAP < it[1])
        return max(under, default=0)


def _reach(cell: Cell, solids: Mapping[Box, Solid]) -> tuple[float, float]:
    return (
        (_HEADROOM, _HEADROOM) if cell.is_dummy else (solids[cell.box].rise, solids[cell.box].drop)
    )


def _stack(row: Row, brackets: Sequence[Bracket], solids: Mapping[Box, Solid]) -> dict[Item, float]:
    """The y of each cell's middle and each bracket's top, from the main line."""
    # Cells in a straight line move as one. Each has a column, and a reach upwards and downwards.
    strands: dict[Item | None, list[tuple[Item, int, float, float]]] = defaultdict(list)
    first: dict[Cell, Cell | None] = {}
    for index, column in enumerate(row.columns):
        for cell in column.cells:
            inline = (first[it] for it in cell.inputs if it.lane == cell.lane and it in first)
            first[cell] = next(inline, cell) if cell.lane else None
            strands[first[cell]].append((cell, index, *_reach(cell, solids)))
    for bracket in brackets:
        strands[bracket] = [(bracket, index, 0, bracket.height) for index in bracket.columns]

    tops, feet = [_GAP / 2] * len(row.columns), [-_GAP / 2] * len(row.columns)
    covered = {index for it in brackets if 0 < it.lane < 1 for index in it.columns}
    # The main line's brackets lie level.
    floor = max((down for _, index, _, down in strands[None] if index in covered), default=0) + 2
    ys: dict[Item, float] = {}
    for strand in sorted(filter(None, strands.values()), key=lambda it: abs(it[0][0].lane)):
        lane, y = strand[0][0].lane, 0.0
        if lane < 0:
            y = min(tops[index] - down for _, index, _, down in strand) - _GAP
        elif lane > 0:
            y = max(feet[index] + up for _, index, up, _ in strand) + _GAP / (1 + (lane % 1 > 0))
            y = max(y, floor) if lane < 1 else y
        for item, index, up, down in strand:
            ys[item] = y
            tops[index], feet[index] = min(tops[index], y - up), max(feet[index], y + down)
    return ys
