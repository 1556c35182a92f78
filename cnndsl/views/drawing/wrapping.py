"""Where to break a long network into columns or rows."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import inf
from typing import Any

from cnndsl.views.drawing.boxes import Box, Group, last_consumers

LONGEST_RUN = 200  # boxes; Graphviz slows down on more
_MOST_CROSSING = 8
# The cost of a break, in lengths of a line: for each open group, and each edge past the first.
_GROUP_COST, _EDGE_COST = 0.22, 0.35
_DEAREST_BREAK = 0.9


def wrapped(
    boxes: Sequence[Box], reached: Sequence[float], lines: int, longest: float = inf
) -> list[list[Box]]:
    """Up to `lines` runs of about one length. `reached` is how far along each box ends.

    A short network is left whole rather than torn, unless runs must be no longer than `longest`.
    """
    costs = _break_costs(boxes)
    starts = [0]
    for left in range(lines, 1, -1):
        origin = reached[starts[-1] - 1] if starts[-1] else 0
        length = (reached[-1] - origin) / left
        least = max(length / 2, reached[-1] - origin - longest * (left - 1))
        near = range(
            max(bisect_left(reached, origin + least), starts[-1]) + 1,
            min(bisect_left(reached, origin + min(length * 1.5, longest)) + 1, len(boxes) - 1),
        )
        choices = [
            (costs[index] + abs((reached[index - 1] - origin) / length - 1), index)
            for index in near
            if costs[index] < inf
        ]
        must = len(boxes) > LONGEST_RUN or reached[-1] - origin > longest
        if choices and (must or min(choices)[0] < _DEAREST_BREAK):
            starts.append(min(choices)[1])
    ends = [*starts[1:], len(boxes)]
    return [list(boxes[start:end]) for start, end in zip(starts, ends, strict=True)]


def _break_costs(boxes: Sequence[Box]) -> list[float]:
    """The cost of a break before each box."""
    place = {box: index for index, box in enumerate(boxes)}
    groups: dict[Group, tuple[int, int]] = {}
    for box, index in place.items():
        groups |= {it: (groups.get(it, (index,))[0], index) for it in box.groups}
    edges = {box: (place[box], last) for box, last in last_consumers(boxes).items()}
    # A shape or an output's mark stays with its box, and a title with what it names.
    ties = {
        box: (place[source], place[box])
        for box in boxes
        for source in box.inputs
        if source.role == "title" or box.role == "shape" or box not in edges
    }

    def crossing(spans: Mapping[Any, tuple[int, int]]) -> list[int]:
        changes = [0] * (len(boxes) + 1)
        for first, last in spans.values():
            changes[first + 1] += 1
            changes[last + 1] -= 1
        return list(accumulate(changes))

    return [
        inf
        if tied or not 0 < cut <= _MOST_CROSSING
        else _GROUP_COST * min(torn, 2) + _EDGE_COST * (cut - 1)
        for tied, torn, cut in zip(crossing(ties), crossing(groups), crossing(edges), strict=True)
    ]
