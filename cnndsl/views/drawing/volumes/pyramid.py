"""A network that shrinks, grows and joins like sizes is drawn with a row for each size: as a U."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import inf, log2

from cnndsl.views.drawing.boxes import Box, scale_step
from cnndsl.views.drawing.volumes.lanes import grids
from cnndsl.views.drawing.volumes.rows import Row, RowEdge, columns_of
from cnndsl.views.drawing.volumes.solids import Solid

# How far back from its tail an edge's head may lie, to make room: going down, and going up.
_SETBACKS = [
    *((0, up) for up in (0, 30, 45, 60)),
    *((down, up) for up in (0, 45, 80, inf) for down in (40, 60, 90, inf)),
]


def pyramid(solids: Mapping[Box, Solid], room: float) -> list[Row] | None:
    """The rows, if the network has that form and they fit in `room`."""
    for row_of in _row_choices(list(solids)):
        rows = [Row(columns_of(grid, solids)) for grid in grids(row_of)]
        columns = (column for row in rows for column in row.columns)
        homes = {cell.box: it for it in columns for cell in it.cells if not cell.is_dummy}
        edges = [
            RowEdge(tail, head, homes[tail], homes[head])
            for head in sorted(solids, key=is_multiscale)
            for tail in dict.fromkeys(head.inputs)
            if row_of[tail] != row_of[head]
        ]
        if (
            all(row.columns for row in rows)
            and all(_claim_way(edge, rows, row_of) for edge in edges)
            and any(_place(edges, rows, row_of, *setbacks) <= room for setbacks in _SETBACKS)
        ):
            return rows
    return None


def is_multiscale(box: Box) -> bool:
    """Whether it reads maps of several sizes, as a detector's head does."""
    # A layer's own inputs count, since one that resizes them may be hidden.
    given = [it.shape[1:] for it in box.main.program.inputs] if box.main else []
    shapes = given or [source.shape for source in box.inputs]
    return any(scale_step(shapes[0], shape) for shape in shapes)


def _row_choices(boxes: Sequence[Box]) -> Iterator[dict[Box, int]]:
    """A row ends at each size where a grown map meets another. The stem may have its own."""
    levels: dict[Box, int] = {}
    grown: set[Box] = set()
    placed: dict[Box, int] = {}  # a layer that grows its map stays in the row that it leaves
    for box in boxes:
        sources = sorted(box.inputs, key=levels.__getitem__)
        alike = [
            it for it in sources if not (is_multiscale(box) or scale_step(it.shape, box.shape))
        ]
        source = (alike or sources or [box])[len(alike or sources) // 2]
        step = 0 if is_multiscale(box) else scale_step(source.shape, box.shape)
        if step:
            step *= max(round(abs(log2(source.shape[-3:][0] / box.shape[-3:][0]))), 1)
        levels[box] = levels.get(source, 0) + step
        placed[box] = levels[box] - min(step, 0)
        if step < 0 or (alike and any(it in grown or levels[it] > levels[box] for it in sources)):
            grown.add(box)
    joins = {
        levels[box]
        for box in boxes
        if box in grown
        and not grown.issuperset(box.inputs)
        and box.inputs[1:]
        and not is_multiscale(box)
    }
    # A grown map that is read twice, as by a gate, must stand in the row that it enters.
    for level, ends in product(
        (placed, levels), [joins, joins | {min(joins) - 1}] if joins else []
    ):
        yield {box: sum(end < level[box] for end in ends) for box in boxes}


def _claim_way(edge: RowEdge, rows: list[Row], row_of: dict[Box, int]) -> bool:
    """Add the edge to its rows, if nothing is in its way and it has its two ends to itself."""
    ends = [(edge.tail, edge.start), (edge.head, edge.end)]
    (upper, above), (lower, below) = sorted(ends, key=lambda end: row_of[end[0]])
    rows[row_of[lower]].edges.append(edge)
    if is_multiscale(edge.head):  # it is reached from the side, round the ends of the rows
        rows[row_of[edge.tail]].sides.add(edge.tail)
        return edge.start is rows[row_of[edge.tail]].columns[-1] and not edge.end.cells[1:]
    feet, tops = rows[row_of[upper]].feet, rows[row_of[lower]].tops
    if row_of[lower] - row_of[upper] > 1 or upper in feet or lower in tops:
        return False
    feet.add(upper)
    tops.add(lower)
    return above.cells[-1].box is upper and below.cells[0].box is lower


def _place(
    edges: list[RowEdge], rows: list[Row], row_of: dict[Box, int], down: float, up: float
) -> float:
    """Set each edge's head in line with its tail, less a setback. Gives the width."""
    middle = max(row.columns[0].width for row in rows) / 2
    for row in rows:
        row.place(middle - row.columns[0].width / 2)
    for tail, head, start, end in edges:
        x = start.x - (up if row_of[head] < row_of[tail] else down)
        own = rows[row_of[head]].columns
        moved = own[own.index(end) :]
        if is_multiscale(head):
            passed = (it for row in rows for it in row.columns if it not in moved)
            x = max(column.right for column in passed) + end.width / 2 + 13
        lack = max(x - end.x, 0)
        for column in moved:
            column.x += lack
    # A short row ends under the layer that it feeds.
    for tail, head, start, end in reversed(edges):
        if (
            row_of[head] < row_of[tail]
            and start is rows[row_of[tail]].columns[-1]
            and not any(is_multiscale(it.head) for it in edges)
        ):
            start.x = max(start.x, end.x)
    return max(row.columns[-1].right for row in rows)
