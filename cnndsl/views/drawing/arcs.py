"""How skips look in the volumes style: arcs over a row of solids."""

from dataclasses import replace
from itertools import pairwise

from cnndsl.views.drawing.lanes import SKIP_COLOR, Skip
from cnndsl.views.drawing.scene import Scene, rounded
from cnndsl.views.drawing.solids import Solid
from cnndsl.views.drawing.text import lines_size

# A skip, the first and last place in the row that it spans, its height, and that of its label.
Arc = tuple[Skip, int, int, float, float]


def arc_heights(row: list[Solid], skips: list[Skip]) -> list[Arc]:
    """Lift each skip over all that lies under it, the shortest first."""
    places = {solid.box: index for index, solid in enumerate(row)}
    spans = [
        (skip, places.get(skip.tail, 0), places.get(skip.head, len(row) - 1)) for skip in skips
    ]
    # Even places are the solids, and odd ones the gaps, so that skips which only meet stay level.
    skyline = [row[index // 2].rise * (1 - index % 2) for index in range(2 * len(row))]
    arcs = []
    for skip, first, last in sorted(spans, key=lambda span: span[2] - span[1]):
        height = max(skyline[2 * first : 2 * last + 1]) + 9
        top = height + lines_size(skip.lines).imag
        skyline[2 * first + 1 : 2 * last] = [top] * max(2 * (last - first) - 1, 0)
        arcs.append((skip, first, last, height, top))
    return arcs


def draw_arcs(scene: Scene, row: list[Solid], arcs: list[Arc], feeds: list[float]) -> None:
    """A skip from or to another row runs off the end of this one. Lanes come down at `feeds`."""
    by_height = sorted(arcs, key=lambda arc: arc[3])
    legs = {row[at].center.real: arc[3] for arc in by_height for at in arc[1:3]}
    legs |= dict.fromkeys(feeds, float("inf"))
    for skip, first, last, height, top in arcs:
        tail, head = row[first], row[last]
        y = (tail.center.imag - height) * 1j
        starts, ends = tail.box is skip.tail, head.box is skip.head
        left = tail.top(leaving=True).real if starts else tail.center.real - tail.width / 2 - 14
        right = head.top(leaving=False).real if ends else head.center.real + head.width / 2 + 14
        points = [tail.top(leaving=True)] * starts + [left + y, right + y]
        points += [head.top(leaving=False)] * ends
        line = replace(rounded(points, 26), stroke=SKIP_COLOR)
        if ends:
            scene.arrow(line)
        else:
            scene.paths.append(line)
        if ends and skip.lines:
            middle = _clear_stretch(left, right, [x for x, tall in legs.items() if tall > height])
            scene.write(skip.lines, middle + y - (top - height + 1) * 1j)


def _clear_stretch(left: float, right: float, legs: list[float]) -> float:
    """The middle of the longest part of a skip that no taller one cuts through."""
    cuts = sorted({left, right, *(x for x in legs if left < x < right)})
    return sum(max(pairwise(cuts), key=lambda ends: ends[1] - ends[0], default=(left, right))) / 2
