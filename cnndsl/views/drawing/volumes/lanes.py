"""The volumes style's grid: a column for each step, and parallel branches in lanes side by side.

It is a layered (Sugiyama) drawing, in which Graphviz orders each column.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from cnndsl import limits
from cnndsl.errors import LimitError
from cnndsl.views.drawing.boxes import Box, box_graph
from cnndsl.views.drawing.layout_engine import run_dot


@dataclass(eq=False)
class Cell:
    """A box; or a dummy, which carries its output through a column on the way to a later one."""

    box: Box
    inputs: list[Cell] = field(default_factory=list)
    is_dummy: bool = False
    lane: int = 0  # the longest path has lane 0, and those above it are negative


Grid = list[list[Cell]]  # its columns, each from the top down


def grids(row_of: Mapping[Box, int]) -> list[Grid]:
    """A grid for each row of boxes. An edge from one row to another is in neither."""
    rows: list[Grid] = [[] for _ in range(max(row_of.values()) + 1)]
    ranks = _ranks(list(row_of), row_of)
    lines: dict[Box, list[Cell]] = {}  # all that read a box branch off one line
    for box in row_of:
        grid, cell = rows[row_of[box]], Cell(box)
        grid += [[] for _ in range(ranks[box] + 1 - len(grid))]
        for source in dict.fromkeys(it for it in box.inputs if row_of[it] == row_of[box]):
            line = lines[source]
            for rank in range(ranks[source] + len(line), ranks[box]):
                line.append(Cell(source, [line[-1]], is_dummy=True))
                grid[rank].append(line[-1])
                _require_few(len(grid[rank]))
            cell.inputs.append(line[ranks[box] - ranks[source] - 1])
        grid[ranks[box]].append(cell)
        lines[box] = [cell]
    for grid in rows:
        narrow = [index for index, column in enumerate(grid) if len(column) == 1]
        for start, end in zip([0, *narrow], [*narrow, len(grid) - 1], strict=True):
            if any(column[1:] for column in grid[start : end + 1]):
                _choose_lanes(grid[start : end + 1])
    return rows


def _ranks(boxes: Sequence[Box], row_of: Mapping[Box, int]) -> dict[Box, int]:
    """Each box's column: the first that lies after all in its row that it depends on."""
    reached: dict[Box, dict[int, int]] = {}
    for box in boxes:
        own = reached[box] = {}
        for row, rank in (each for source in box.inputs for each in reached[source].items()):
            own[row] = max(rank, own.get(row, 0))
        own[row_of[box]] = own.get(row_of[box], -1) + 1
    ranks = {box: reached[box][row_of[box]] for box in boxes}
    # An input that joins late starts late, and so does the chain that only it feeds.
    consumers = box_graph(boxes).succ
    alone: dict[Box, bool] = {}
    for box in boxes:
        alone[box] = not box.inputs[1:] and all(
            alone[it] and len(consumers[it]) == 1 for it in box.inputs
        )
    for box in reversed(boxes):
        if alone[box] and {row_of[consumer] for consumer in consumers[box]} == {row_of[box]}:
            ranks[box] = min(ranks[consumer] for consumer in consumers[box]) - 1
    return ranks


def _choose_lanes(grid: Grid) -> None:
    """Let Graphviz order the branches of a stretch, and keep them as straight as it can."""
    nodes: dict[Cell, int] = {}
    lengths: dict[Cell, int] = {}
    links: list[tuple[Cell, Cell]] = []
    for before, column in zip([[], *grid], grid, strict=False):
        inputs = {cell: cell.inputs if before else [] for cell in column}
        sources = [source for cell in column for source in inputs[cell]]
        # A column where nothing forks or joins has the lanes of the one before.
        plain = all(inputs.values()) and len(sources) == len({*sources}) == len(column)
        for cell in column:
            nodes[cell] = nodes[cell.inputs[0]] if plain else len(nodes)
            lengths[cell] = (
                max(map(lengths.__getitem__, inputs[cell]), default=0) + 1 - cell.is_dummy
            )
            links += [] if plain else [(source, cell) for source in inputs[cell]]
    _require_few(len(links) // 4)

    main, choices = [], grid[-1]
    while choices and choices[0] in nodes:
        longest = max(lengths[cell] for cell in choices)
        choices = [cell for cell in choices if lengths[cell] == longest]
        main.append(choices[len(choices) // 2])
        choices = main[-1].inputs
    straight = set(main)
    text = [f"{node};" for node in dict.fromkeys(nodes.values())]
    for tail, head in sorted(links, key=lambda link: not link[1].is_dummy):  # skips on top
        weight = (16 if tail.is_dummy else 4) if head.is_dummy else 1  # long edges stay straight
        weight = 1000 if {tail, head} <= straight else weight
        text.append(f"{nodes[tail]} -> {nodes[head]} [weight={weight}];")
    places = _places("".join(text))
    for cell, node in nodes.items():
        cell.lane = places[node] - places[nodes[main[0]]]
    # Labels hang below, so branches that are all on one side go above.
    flip = -1 if all(cell.lane >= 0 for cell in nodes) else 1
    for column in grid:
        for cell in column:
            cell.lane *= flip
        column.sort(key=lambda cell: cell.lane)


@lru_cache(maxsize=256)  # a network's blocks are mostly of one form
def _places(graph: str) -> dict[int, int]:
    settings = 'splines=line; node [shape=box fixedsize=true label="" width=0.75];'
    placed = run_dot(f"digraph {{ {settings} {graph} }}")["objects"]
    return {int(it["name"]): round(float(it["pos"].split(",")[0]) / 4) for it in placed}


def _require_few(count: int) -> None:
    if count > limits.FIGURE_TANGLE:
        raise LimitError(
            "too many branches would have to be laid out together", "use blocks and a smaller depth"
        )
