"""The edges of the volumes style: along lanes, round the ends of rows, and from row to row."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise, takewhile
from math import inf
from operator import or_

from cnndsl.views.drawing.boxes import Box
from cnndsl.views.drawing.scene import Path, Scene, rounded
from cnndsl.views.drawing.text import MUTED
from cnndsl.views.drawing.volumes.brackets import Vertical
from cnndsl.views.drawing.volumes.lanes import Cell
from cnndsl.views.drawing.volumes.pyramid import is_multiscale
from cnndsl.views.drawing.volumes.rows import MARGIN, TRACK, Column, Row
from cnndsl.views.drawing.volumes.solids import Solid
from cnndsl.views.drawing.volumes.stacking import Skyline

_SKIP_COLOR = "#0072b2"
_RADIUS, _SLANT = 7, 4
_LONGEST_WINDOW = 70  # rays that reach farther would be taken for one line


def verticals(row: Row) -> list[Vertical]:
    """Where lines run up or down in a row."""
    found: list[Vertical] = []
    for column in row.columns:
        for cell in column.cells:
            if not cell.is_dummy:
                found += [(column.x, -inf, cell.lane)] * (cell.box in row.tops)
                found += [(column.x, cell.lane, inf)] * (cell.box in row.feet)
            for source in cell.inputs:
                x = column.x if source in column.cells else column.turn
                found.append((x, min(source.lane, cell.lane), max(source.lane, cell.lane)))
    return found


class Arrows:
    def __init__(self, rows: Sequence[Row], solids: Mapping[Box, Solid], skyline: Skyline) -> None:
        self.rows, self.solids, self.skyline = rows, solids, skyline
        self.homes = {
            cell: (index, column)
            for index, row in enumerate(self.rows)
            for column in row.columns
            for cell in column.cells
        }
        self.sideways = Counter(
            it for cell, home in self.homes.items() for it in cell.inputs if self.homes[it] != home
        )
        self.bypassing = {cell for row in rows[1:] for cell in self._bypassing(row)}

    def _bypassing(self, row: Row) -> Iterator[Cell]:
        """Dummies of a row's top lines, which come down the right margin and so need none.

        Such a line passes the whole row, or drops onto a solid in it.
        """
        stop = None  # a lower line must drop before the one above it does
        for line in zip(row.returning[::-1], *(it.cells for it in row.columns), strict=False):
            passed = list(takewhile(lambda cell: self.sideways[cell] == 1, line[:stop]))
            way = line[:stop][: len(passed) + 1]
            is_straight = all(b.is_dummy and b.inputs == [a] for a, b in pairwise(way))
            drops = len(way) > len(passed) and not self.sideways[way[-1]]
            if not (is_straight and (drops or len(passed) == len(line))):
                return
            yield from passed[1:]
            stop = len(passed)

    def paint(self, scene: Scene) -> None:
        drawn: set[Cell] = set()
        links = [(it, cell) for cell in self.homes if not cell.is_dummy for it in cell.inputs]
        shortcuts = _shortcuts(list(self.solids))
        skips = {(it, cell) for it, cell in links if (it.box, cell.box) in shortcuts}
        for source, cell in sorted(links, key=lambda link: link not in skips):
            chain = [cell, source]
            while chain[-1].is_dummy and chain[-1] not in drawn:
                drawn.add(chain[-1])
                chain += chain[-1].inputs
            chain = [it for it in reversed(chain) if it not in self.bypassing]
            self._paint_edge(scene, chain, _SKIP_COLOR if (source, cell) in skips else MUTED)
        if skips:
            scene.keys["skip connection"] = Path(4j, [(14 + 4j,)], stroke=_SKIP_COLOR, arrow=True)
        for edge in (edge for row in self.rows for edge in row.edges):
            tail, head = self.solids[edge.tail], self.solids[edge.head]
            if is_multiscale(edge.head):
                ends = tail.outlet, head.inlet
                corners = [complex(edge.end.left - 7, each.imag) for each in ends]
            else:
                down = tail.center.imag < head.center.imag
                ends = (tail.foot, head.top) if down else (tail.top, head.foot)
                corners = [complex(each.real, self.skyline.tracks[edge]) for each in ends]
            scene.arrow(rounded(_corners([ends[0], *corners, ends[1]]), _RADIUS))

    def _paint_edge(self, scene: Scene, chain: list[Cell], color: str) -> None:
        first, last = chain[0], chain[-1]
        tail, head = self.solids[first.box], self.solids[last.box]
        points = [self._end(first, chain[1], tail.outlet)]
        for before, after in pairwise(chain):
            points += [*self._bends(before, after), self._end(after, before, head.inlet)]
        points = _corners(points)
        near = len(chain) == len(points) == 2 and not first.is_dummy and self.sideways[first] == 1
        near &= abs(points[-1] - points[0]) < _LONGEST_WINDOW
        if not (near and head.paint_window(scene, tail)):
            scene.arrow(replace(rounded(points, _RADIUS), stroke=color))

    def _end(self, cell: Cell, other: Cell, side: complex) -> complex:
        """Where the link with `other` meets `cell`: at its `side`, unless it comes from above."""
        if cell.is_dummy:
            return complex(self.homes[cell][1].x, self.skyline.ys[cell])
        return self.solids[cell.box].top if self.homes[cell] == self.homes[other] else side

    def _bends(self, tail: Cell, head: Cell) -> list[complex]:
        (row, before), (next_row, column) = self.homes[tail], self.homes[head]
        start, end = self.skyline.ys[tail] * 1j, self.skyline.ys[head] * 1j
        if row != next_row:
            # The top line runs outermost on the right and innermost on the left, so none cross.
            is_first = column is self.rows[next_row].columns[0]
            right = -inf if is_first else column.x
            for above, below in pairwise(self.rows[row : next_row + 1]):
                track = TRACK * [it.box for it in below.returning].index(tail.box)
                right = max(right, above.columns[-1].right + MARGIN - 1 + track)
            y = (self.skyline.tracks[self.rows[next_row]] + track) * 1j
            left = 0.5 + track if is_first else column.x
            return [right + start, right + y, left + y, left + end]
        if column is before or tail.lane == head.lane:
            return []
        own = self.skyline.ys[tail], self.skyline.ys[head]
        rivals = [it for it in self._turns(column, tail, head) if _overlap(it, own)]
        if any((it[0] < it[1]) != (own[0] < own[1]) for it in rivals):
            return [column.turn - _SLANT + start, column.turn + _SLANT + end]  # they cross as an X
        # Lines that turn the same way run side by side, and the foremost turns first.
        starts = sorted({own[0], *(it[0] for it in rivals)}, reverse=own[0] < own[1])
        x = column.turn + (2 * starts.index(own[0]) + 1 - len(starts)) * _SLANT / len(starts)
        return [x + start, x + end]

    def _turns(self, column: Column, tail: Cell, head: Cell) -> list[tuple[float, float]]:
        """From which y to which the other lines turn, that have neither of these ends."""
        ys, others = self.skyline.ys, (cell for cell in column.cells if cell is not head)
        turns = ((ys[it], ys[cell]) for cell in others for it in cell.inputs if it is not tail)
        return [(start, end) for start, end in turns if start != end]


def _overlap(one: tuple[float, float], other: tuple[float, float]) -> bool:
    return min(one) <= max(other) and min(other) <= max(one)


def _shortcuts(boxes: Sequence[Box]) -> set[tuple[Box, Box]]:
    """The edges whose ends are also joined by a longer path."""
    bits = {box: 1 << index for index, box in enumerate(boxes)}
    ancestors: dict[Box, int] = {}
    found = set()
    for box in boxes:
        earlier = reduce(or_, (ancestors[it] for it in box.inputs), 0)
        found |= {(it, box) for it in box.inputs if bits[it] & earlier}
        ancestors[box] = reduce(or_, (bits[it] for it in box.inputs), earlier)
    return found


def _corners(points: list[complex]) -> list[complex]:
    """`points` without those where the line goes straight on."""
    kept = points[:1]
    for point, after in pairwise(points[1:]):
        if abs(((point - kept[-1]) * (after - point).conjugate()).imag) > 1e-6:
            kept.append(point)
    return [*kept, points[-1]]
