"""The graph style: a card per layer and a frame per block, wrapped into columns to fit a page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from math import ceil, sqrt

import networkx

from cnndsl import limits
from cnndsl.errors import LimitError
from cnndsl.views.drawing.boxes import Box, Group, box_graph, last_consumers, ranks
from cnndsl.views.drawing.captions import shape_caption
from cnndsl.views.drawing.cards import FRAME, Card
from cnndsl.views.drawing.dot import Layout, Link, lay_out
from cnndsl.views.drawing.scene import Direction, Path, Scene, rectangle, rounded
from cnndsl.views.drawing.wrapping import LONGEST_RUN, wrapped

_PAGE_LENGTH = 950  # up to here, nothing is wrapped
_LANE = 6  # between the lines that join one column to the next
_FRAME_FILLS = ("#f5f7fa", "#ffffff")


def graph_scene(boxes: list[Box], direction: Direction, wrap: bool = True) -> Scene:
    return _Graph(_with_shapes(boxes), direction).scene(wrap)


# Shapes and titles are boxes that the flow runs through, so that no edge can cross them.
def _with_shapes(boxes: list[Box]) -> list[Box]:
    """Follow each box with its output's shape, outside the groups that end there."""
    last = last_consumers(boxes)
    labels: dict[Box, Box] = {}
    result = []
    for box, following in zip(boxes, [*boxes[1:], None], strict=True):
        box.inputs = [labels[source] for source in box.inputs]
        result.append(box)
        if following and box in last:
            groups = tuple(group for group in box.groups if group in following.groups)
            caption = shape_caption(box.shape)
            if box.first_shape not in (None, box.shape) and any(g.times > 1 for g in groups):
                caption = f"{shape_caption(box.first_shape or ())} … {caption}"
            labels[box] = Box([], box.shape, [box], groups, caption, role="shape")
            result.append(labels[box])
    return result


def _with_headers(boxes: list[Box]) -> tuple[list[Box], dict[Group, Box]]:
    """Start each group with its title."""
    headers: dict[Group, Box] = {}
    result = []
    for box in boxes:
        for level, group in enumerate(box.groups, 1):
            if group not in headers:
                place = box.inputs[:1], box.groups[:level], group.title or "repeat"
                headers[group] = Box([], box.shape, *place, times=group.times, role="title")
                result.append(headers[group])
            header = headers[group]
            box.inputs = [header if each is header.inputs[0] else each for each in box.inputs]
        result.append(box)
    return result, headers


class _Graph:
    """A column is a row if the direction is right. `along` and `across` are the unit steps."""

    def __init__(self, boxes: list[Box], direction: Direction) -> None:
        self.direction = direction
        self.along, self.across = (1j, 1 + 0j) if direction == "down" else (1 + 0j, 1j)
        self.boxes, self.headers = _with_headers(boxes)
        self.cards = {box: Card(box) for box in self.boxes}
        self.graph = box_graph(self.boxes)
        self.reached: dict[Box, float] = {}
        for box in self.boxes:
            start = max((self.reached[each] for each in box.inputs), default=0)
            self.reached[box] = start + 10 + self._length(self.cards[box].size)

    def _length(self, vector: complex) -> float:
        return (vector / self.along).real

    def _breadth(self, vector: complex) -> float:
        return (vector / self.across).real

    def _columns(self) -> list[list[Box]]:
        reached = list(accumulate(self.reached.values(), max))
        if reached[-1] <= _PAGE_LENGTH:
            return [self.boxes]
        # Columns are about as broad as their fuller ranks; aim at a page's proportions.
        fullness = sorted(Counter(ranks(self.graph).values()).values())
        abreast = fullness[-len(fullness) // 20]
        breadth = 70 + abreast * 90 if self.direction == "down" else 45 + abreast * 40
        # Graphviz's time is cubic in the edges that one box sends down a column.
        widest_fork = max(degree for _, degree in self.graph.out_degree())
        run = LONGEST_RUN if widest_fork < 20 else LONGEST_RUN // 4
        count = max(round(sqrt(reached[-1] / breadth)), ceil(len(reached) / run))
        return wrapped(self.boxes, reached, count, after="shape")

    def scene(self, wrap: bool) -> Scene:
        columns = self._columns() if wrap else [self.boxes]
        most = max(sum(box.role == "layers" for box in column) for column in columns)
        if wrap and most > limits.FIGURE_TANGLE:
            raise LimitError(
                f"{most:,} boxes must be laid out together; the limit is {limits.FIGURE_TANGLE}",
                "put parts of the network into blocks, and use a smaller depth",
            )
        scene, last = Scene(), last_consumers(self.boxes)
        straight = dict(pairwise(networkx.dag_longest_path(self.graph, topo_order=self.boxes)))
        origin, done = 0j, 0
        arriving: dict[Box, complex] = {}  # where each unfinished edge left the column before
        for column in columns:
            done += len(column)
            # An edge between columns ends and starts again at a box of no size.
            entries = {box: Box([], box.shape, []) for box in arriving}
            leaving = [box for box in (*arriving, *column) if last.get(box, 0) >= done]
            exits = {box: Box([], box.shape, []) for box in leaving}
            links = [
                Link(entries.get(source, source), box, straight.get(source) is box)
                for box in column
                for source in box.inputs
            ]
            links += [Link(entries.get(box, box), exits[box], box is column[-1]) for box in exits]
            sizes = dict.fromkeys((*entries.values(), *exits.values()), 1 + 1j)
            sizes |= {box: self.cards[box].size for box in column}
            ends = list(entries.values()), list(exits.values())
            layout = lay_out(sizes, links, ends, self.direction)
            gutter = origin + self.across * 10
            origin += self.across * (14 + _LANE * len(entries))
            self._paint(scene, layout, origin)
            starts = [origin + layout.centers[entries[box]] for box in arriving]
            self._join(scene, list(arriving.values()), starts, gutter)
            arriving = {box: origin + layout.centers[stub] for box, stub in exits.items()}
            origin += self.across * self._breadth(layout.size)
        return scene

    def _paint(self, scene: Scene, layout: Layout, origin: complex) -> None:
        for group, (first, last) in layout.frames.items():
            header = self.headers[group]
            if header in layout.centers:  # the title sits on the frame's edge
                first += self.along * self._length(layout.centers[header] - first)
            fill = _FRAME_FILLS[(len(header.groups) - 1) % 2]
            frame = rectangle(origin + first, last - first, fill, FRAME, 6)
            scene.paths.append(replace(frame, dashed=group.times > 1))
        for link, route in layout.routes.items():
            moved = [tuple(origin + point for point in curve) for curve in route.segments]
            line = Path(origin + route.start, moved)
            if link.head in self.cards and link.head.role != "shape":
                scene.arrow(line)
            else:
                scene.paths.append(line)
        for box, center in layout.centers.items():
            if box in self.cards:
                self.cards[box].paint(scene, origin + center)

    def _join(
        self, scene: Scene, ends: Sequence[complex], starts: Sequence[complex], gutter: complex
    ) -> None:
        """Lead each edge from the foot of one column, up the gutter, to the head of the next."""
        pairs = sorted(zip(ends, starts, strict=True), key=lambda pair: -self._breadth(pair[0]))
        for lane, (end, start) in enumerate(pairs):
            below = end + self.along * (6 + _LANE * lane)
            above = start - self.along * (6 + _LANE * (len(pairs) - 1 - lane))
            side = gutter + self.across * _LANE * lane
            turns = [side + self.along * self._length(each) for each in (below, above)]
            through = [end - self.along, below, *turns, above, start + self.along]
            scene.paths.append(rounded(through, 6))
