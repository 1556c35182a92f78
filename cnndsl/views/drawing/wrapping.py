"""Where to break a long network into columns or rows, as TeX breaks a paragraph into lines.

A step is the boxes that must stay together: one card of a graph, or one column of solids.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import inf

from cnndsl.views.drawing.boxes import Box, Group

Steps = Sequence[Sequence[Box]]

# What a break costs, where an empty line costs 1: for each group that it cuts, and for each edge
# past the first.
_GROUP_COST, _EDGE_COST = 0.3, 0.45


def wrapped(
    steps: Steps,
    penalties: Sequence[float],
    length: Callable[[int, int], float],
    ideal: float,
    longest: float,
) -> list[slice]:
    """Lines of about the `ideal` length, broken between blocks and where few edges cross.

    `penalties` adds to the cost of a line that starts at each step, and `length(start, stop)`
    measures a line. One is over the `longest` only if it cannot be broken.
    """
    groups: dict[Group, tuple[int, int]] = {}
    for index, step in enumerate(steps):
        groups |= {it: (groups.get(it, (index,))[0], index) for box in step for it in box.groups}
    cuts = zip(penalties, crossings(groups.values(), steps), edge_crossings(steps), strict=False)
    costs = [own + _GROUP_COST * torn + _EDGE_COST * max(edges - 1, 0) for own, torn, edges in cuts]

    # For each break: the cost of the steps before it, and where their last line starts.
    best = {0: (0.0, 0)}
    for stop in (at for at in range(1, len(steps) + 1) if at == len(steps) or costs[at] < inf):
        choices: list[tuple[float, int]] = []
        for start in reversed(best):
            if (own := length(start, stop)) > longest and choices:
                break
            choices.append((best[start][0] + costs[start] + (1 - own / ideal) ** 2, start))
        best[stop] = min(choices)
    lines, stop = [], len(steps)
    while stop:
        lines.append(slice(best[stop][1], stop))
        stop = best[stop][1]
    return lines[::-1]


def edge_crossings(steps: Steps) -> list[int]:
    """For a break before each step, and after the last: how many outputs are still to be read."""
    place = {box: index for index, step in enumerate(steps) for box in step}
    spans = {source: (place[source], place[box]) for box in place for source in box.inputs}
    return crossings(spans.values(), steps)


def crossings(spans: Iterable[tuple[int, int]], steps: Steps) -> list[int]:
    """How many spans, each from a first step to a last, would be cut by each break."""
    changes = [0] * (len(steps) + 1)
    for first, last in spans:
        changes[first + 1] += 1
        changes[last + 1] -= 1
    return list(accumulate(changes))
