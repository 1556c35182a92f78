"""The graph style: a card per layer and a frame per block, wrapped into columns to fit a page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from math import ceil, inf, sqrt

import networkx

from cnndsl import limits
from cnndsl.errors import LimitError
from cnndsl.views.drawing.boxes import Box, Group, box_graph, last_consumers
from cnndsl.views.drawing.captions import operands
from cnndsl.views.drawing.graph.cards import Card
from cnndsl.views.drawing.graph.layout import (
    Layout,
    Link,
    lay_out,
    title_anchors,
    with_headers,
    with_shapes,
)
from cnndsl.views.drawing.look import BLOCK, FRAME, INSIDE_FRAME, PLAIN, SHARED_FRAME, Look
from cnndsl.views.drawing.scene import KEY_SIZE, Direction, Scene, rectangle, rounded
from cnndsl.views.drawing.text import MUTED
from cnndsl.views.drawing.wrapping import crossings, edge_crossings, wrapped

_PAGE_LENGTH = 800  # with no width given, up to here nothing is wrapped
_LONGEST_COLUMN = 200  # boxes; Graphviz slows down on more
_MOST_CROSSING = 8  # edges, from one column to the next
_LANE = 6  # between the lines that join one column to the next
_FRAME_FILLS = (INSIDE_FRAME, "#ffffff")
_CARD_WIDTHS = (None, 230, 195, 170, 150, 130, 112, 95, 75, 55)  # roomy, then ever more compact
_MOST_ON_A_SHEET = 80
_COMPACT_COST = 1.7  # how many times lower a compact figure must be, to be preferred
_COLUMN_COST = 90  # the points of height that one more column must save


def graph_scene(
    boxes: list[Box], direction: Direction, wrap: bool = True, look: Look = PLAIN
) -> Scene:
    """For a figure with no given width."""
    graph = _Graph(boxes, direction, look, None)
    columns = graph.like_a_page() if wrap else [graph.boxes]
    most = max(sum(box.role == "layers" for box in column) for column in columns)
    if wrap and most > limits.FIGURE_TANGLE:
        raise LimitError(
            f"{most:,} boxes must be laid out together; the limit is {limits.FIGURE_TANGLE}",
            "put parts of the network into blocks, and use a smaller depth",
        )
    scene = graph.scene(columns)
    size = scene.bounds()[1]
    # It would be hard to follow, or hard to read when it is shrunk to a sheet of A4.
    is_unwieldy = scene.is_tangled or max(size.real / 700, size.imag / 970) > 1
    if wrap and is_unwieldy and len(boxes) <= _MOST_ON_A_SHEET:
        return fitted_graph(boxes, direction, replace(look, width=640)) or scene
    return scene


def fitted_graph(boxes: list[Box], direction: Direction, look: Look) -> Scene | None:
    """The best layout that fits the page, if any does."""
    fitting = [
        ((scene.is_tangled, cost * (_COMPACT_COST if widest else 1)), scene)
        for widest in _CARD_WIDTHS[:: 1 if len(boxes) <= _MOST_ON_A_SHEET else 3]
        for cost, scene in _Graph(boxes, direction, look, widest).fitting_layouts()
    ]
    return min(fitting, key=lambda each: each[0])[1] if fitting else None


class _Graph:
    """A column is a row if the direction is right. `along` and `across` are the unit steps."""

    def __init__(
        self, boxes: list[Box], direction: Direction, look: Look, widest: float | None
    ) -> None:
        """With a `widest`, cards are compact and hold their shapes."""
        self.direction, self.look, self.compact = direction, look, widest is not None
        self.along, self.across = (1j, 1 + 0j) if direction == "down" else (1 + 0j, 1j)
        boxes, shapes = with_shapes(boxes, apart=not self.compact)
        self.boxes, self.headers = with_headers(boxes)
        self.graph = box_graph(self.boxes)
        generations = networkx.topological_generations(self.graph)
        rank = {box: index for index, each in enumerate(generations) for box in each}
        self.abreast = Counter(rank.values())
        self.cards = {}
        for box in self.boxes:
            if widest:  # boxes that stand side by side share the width
                room = widest if direction == "right" else widest / self.abreast[rank[box]] ** 0.75
                self.cards[box] = Card(box, look, shapes.get(box, ""), max(room, 55))
            else:
                self.cards[box] = Card(box, look, widest=170)
        self.straight = dict(pairwise(networkx.dag_longest_path(self.graph, topo_order=self.boxes)))
        # Compact cards that stand alone are of one width, like the rows of a table. A join stays
        # narrow, so that edges meet it squarely.
        rows = [box for box in shapes if self.abreast[rank[box]] == 1 and len(box.inputs) < 2]
        fanned = {it for box in self.boxes if len(box.inputs) > 2 for it in box.inputs}
        alone = [self.cards[box] for box in rows if box not in fanned]
        if alone and direction == "down":
            widths = max(it.size.real for it in alone), max(it.shape_width for it in alone)
            for card in alone:
                card.widen(*widths)
        # As Graphviz will have it, a rank is as long as its longest card.
        lengths = [0.0] * len(self.abreast)
        for box, card in self.cards.items():
            spread = 9 * (len(box.inputs) > 2 or self.graph.out_degree(box) > 1)
            lengths[rank[box]] = max(lengths[rank[box]], self._length(card.size) + 9 + spread)
        ends = list(accumulate(lengths))
        self.reached, self.length = {box: ends[rank[box]] for box in self.boxes}, ends[-1]

    def _length(self, vector: complex) -> float:
        return (vector / self.along).real

    def _breadth(self, vector: complex) -> float:
        return (vector / self.across).real

    def _columns(self, count: int, longest: float = inf) -> list[list[Box]]:
        """Parallel branches are cut at one height, so they stay side by side."""
        if count == 1:
            return [self.boxes]
        boxes = sorted(self.boxes, key=self.reached.__getitem__)
        steps, ends = [[box] for box in boxes], [0, *sorted(self.reached.values())]
        place = {box: index for index, box in enumerate(boxes)}
        # A shape or an output's mark stays with its box, and a title with what it names.
        ties = [
            (place[source], place[box])
            for box in boxes
            for source in box.inputs
            if source.role == "title" or box.role == "shape" or not self.graph.succ[box]
        ]
        cuts = zip(crossings(ties, steps), edge_crossings(steps), strict=True)
        penalties = [inf if tied or edges > _MOST_CROSSING else 0 for tied, edges in cuts]
        ideal = self.length / count
        if len(boxes) > _LONGEST_COLUMN:
            longest = min(longest, 1.5 * ideal)
        lines = wrapped(steps, penalties, lambda a, b: ends[b] - ends[a], ideal, longest)
        order = {box: index for index, box in enumerate(self.boxes)}
        return [sorted(boxes[line], key=order.__getitem__) for line in lines]

    def like_a_page(self) -> list[list[Box]]:
        if self.length <= _PAGE_LENGTH:
            return [self.boxes]
        # Columns are about as broad as their fuller ranks; aim at a page's proportions.
        fullness = sorted(self.abreast.values())
        abreast = fullness[-len(fullness) // 20]
        breadth = 70 + abreast * 90 if self.direction == "down" else 45 + abreast * 40
        # Graphviz's time is cubic in the edges that one box sends down a column.
        widest_fork = max(degree for _, degree in self.graph.out_degree())
        run = _LONGEST_COLUMN if widest_fork < 20 else _LONGEST_COLUMN // 4
        return self._columns(max(round(sqrt(self.length / breadth)), ceil(len(self.boxes) / run)))

    def fitting_layouts(self) -> Iterator[tuple[float, Scene]]:
        """Each layout that fits the page, with a cost for its height and its breaks."""
        page = complex(self.look.room, self.look.height)
        longest, tried = self._length(page), []
        fewest = ceil(self.length / (longest * 1.05))
        for count in range(fewest, fewest + 4):
            columns = self._columns(count, longest - 30)
            breadths = [max(self._breadth(self.cards[box].size) for box in it) for it in columns]
            if columns in tried or sum(breadths) + 14 * (len(columns) - 1) > self._breadth(page):
                continue
            tried.append(columns)
            scene = self.scene(columns)
            if self.look.holds(size := scene.bounds()[1]):
                torn = sum(len({g for box in it for g in box.groups}) for it in columns)
                breaks = len(columns) - 1 + 2 * (torn - len(self.headers))
                yield size.imag + _COLUMN_COST * breaks, scene
            elif self._breadth(size) > self._breadth(page):
                return

    def scene(self, columns: list[list[Box]]) -> Scene:
        scene, last = Scene(), last_consumers([box for column in columns for box in column])
        origin, done, straight = 0j, 0, self.straight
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
            main = next((it for it in reversed(exits) if it in straight), None)
            links += [Link(entries.get(box, box), exits[box], box is main) for box in exits]
            titles = self._continued(column)
            links += title_anchors(titles, column, entries)
            sizes = dict.fromkeys((*entries.values(), *exits.values()), 1 + 1j)
            sizes |= {box: self.cards[box].size for box in (*titles.values(), *column)}
            ends = list(entries.values()), list(exits.values())
            layout = lay_out(sizes, links, ends, self.direction, self.compact)
            gutter = origin + self.across * 10
            # An edge may bend out past the boxes.
            reach = [self._breadth(it) for route in layout.routes.values() for it in route.points]
            origin += self.across * (14 + _LANE * len(entries) - min([0, *reach]))
            self._paint(scene, layout, origin, self.headers | titles)
            starts = [origin + layout.centers[entries[box]] for box in arriving]
            self._join(scene, list(arriving.values()), starts, gutter)
            scene.is_tangled |= len(exits) > 1
            arriving = {box: origin + layout.centers[stub] for box, stub in exits.items()}
            origin += self.across * max([self._breadth(layout.size), *reach])
        return scene

    def _continued(self, column: list[Box]) -> dict[Group, Box]:
        """A title for each frame that goes on from the column before."""
        titles = {}
        for group in dict.fromkeys(group for box in column for group in box.groups):
            if (header := self.headers[group]) not in column:
                words = f"… {group.name or 'repeat'}"
                titles[group] = title = replace(header, inputs=[], title=words, times=1)
                self.cards[title] = Card(title, self.look, "" if self.compact else None, 170)
        return titles

    def _paint(
        self, scene: Scene, layout: Layout, origin: complex, headers: Mapping[Group, Box]
    ) -> None:
        for group, (first, last) in layout.frames.items():
            header = headers[group]  # it sits on the frame's edge
            first += self.along * self._length(layout.centers[header] - first)
            fill = _FRAME_FILLS[(len(header.groups) - 1) % 2]
            stroke = SHARED_FRAME if group.shared else FRAME
            for corner, size in (0j, KEY_SIZE), (origin + first, last - first):
                frame = rectangle(corner, size, fill, stroke, min(6, size.imag // 4))
                frame = replace(frame, dashed=group.times > 1, width=1.2 if group.shared else 0.6)
                kind = "shared weights" if group.shared else "repeat" if frame.dashed else "block"
                scene.keys.setdefault(kind, frame)
            scene.paths.append(frame)
        for link, route in layout.routes.items():
            if link.tail not in self.cards:  # it forks from the very end of the joining line
                route = replace(route, start=layout.centers[link.tail])
            has_head = link.head in self.cards and (self.compact or link.head.role != "shape")
            scene.paths += [replace(route.moved(origin), arrow=has_head)] * link.drawn
        for box, center in layout.centers.items():
            if box in self.cards:
                self.cards[box].paint(scene, origin + center, self._operands(box, layout))
            if box.block and box.title and box.role == "layers":
                scene.add_key("closed block", BLOCK, MUTED)

    def _operands(self, box: Box, layout: Layout) -> dict[str, str]:
        """Call the branches of a difference or a quotient by where their arrows land."""
        if not (counted := operands(box.main)):
            return {}
        routes = (route for link, route in layout.routes.items() if link.head is box)
        places = [self._breadth(route.segments[-1][-1]) for route in routes]
        ends = ("left", "right") if self.direction == "down" else ("upper", "lower")
        return {" ".join(counted): " ".join(operands(box.main, places, ends))}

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
