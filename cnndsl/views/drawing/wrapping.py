"""Where to break a long network into columns or rows."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from cnndsl.views.drawing.boxes import Box, last_consumers

LONGEST_RUN = 200  # boxes; Graphviz slows down on more
_MOST_CROSSING = 8
# The cost of a break, in lengths of a line: for each open group, and each edge past the first.
_GROUP_COST, _EDGE_COST = 0.22, 0.35
_DEAREST_BREAK = 0.9


def wrapped(
    boxes: Sequence[Box], reached: Sequence[float], lines: int, after: str = "layers"
) -> list[list[Box]]:
    """Up to `lines` runs of about one length. `reached` is how far along each box ends.

    A run ends with a box whose role is `after`. A short network is left whole rather than torn.
    """
    costs = _break_costs(boxes, after)
    starts = [0]
    for left in range(lines, 1, -1):
        origin = reached[starts[-1] - 1] if starts[-1] else 0
        length = (reached[-1] - origin) / left
        near = range(
            max(bisect_left(reached, origin + length / 2), starts[-1] + 1),
            min(bisect_left(reached, origin + length * 1.5) + 1, len(boxes) - 1),
        )
        choices = [
            (costs[index] + abs((reached[index - 1] - origin) / length - 1), index)
            for index in near
            if index in costs
        ]
        if choices and (min(choices)[0] < _DEAREST_BREAK or len(boxes) > LONGEST_RUN):
            starts.append(min(choices)[1])
    ends = [*starts[1:], len(boxes)]
    return [list(boxes[start:end]) for start, end in zip(starts, ends, strict=True)]


def _break_costs(boxes: Sequence[Box], after: str) -> dict[int, float]:
    """The cost of a break before each box, where one is allowed."""
    last = last_consumers(boxes)
    changes = [0] * (len(boxes) + 1)
    for index, box in enumerate(boxes):
        changes[index + 1] += 1
        changes[last.get(box, index) + 1] -= 1
    costs = {}
    for index, crossing in enumerate(accumulate(changes[:-1])):
        before = boxes[index - 1]
        if 0 < crossing <= _MOST_CROSSING and before.role == after:
            shared = len(set(before.groups) & set(boxes[index].groups))
            costs[index] = _GROUP_COST * min(shared, 2) + _EDGE_COST * (crossing - 1)
    return costs
