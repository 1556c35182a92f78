"""Has Graphviz place the cards of one column, and route the edges between them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import graphviz

from cnndsl.views.drawing.boxes import Box, Group, last_consumers
from cnndsl.views.drawing.captions import shape_caption
from cnndsl.views.drawing.layout_engine import run_dot
from cnndsl.views.drawing.scene import Direction, Path

RANK_DIRECTIONS = {"down": "TB", "right": "LR"}


@dataclass(eq=False)
class Link:
    tail: Box
    head: Box
    straight: bool = False
    drawn: bool = True


@dataclass
class Layout:
    size: complex
    centers: dict[Box, complex]
    frames: dict[Group, tuple[complex, complex]]  # top left and bottom right, outermost first
    routes: dict[Link, Path]  # in the order of the links


# Shapes and titles are boxes that the flow runs through, so that no edge can cross them.
def with_shapes(boxes: list[Box], apart: bool) -> tuple[list[Box], dict[Box, str]]:
    """Copies of the boxes, and their shapes. If `apart`, a box of its shape follows each."""
    last = last_consumers(boxes)
    ends: dict[Box, Box] = {}
    result, shapes = [], {}
    for box, following in zip(boxes, [*boxes[1:], None], strict=True):
        copy = ends[box] = replace(box, inputs=[ends[source] for source in box.inputs])
        result.append(copy)
        if box.role == "title":
            continue
        # A shape stands outside the groups that end with its box.
        groups = tuple(group for group in box.groups if following and group in following.groups)
        caption = shape_caption(box.shape)
        around = groups if apart else box.groups
        if box.first_shape not in (None, box.shape) and any(it.times > 1 for it in around):
            caption = f"{shape_caption(box.first_shape or ())} … {caption}"
        if not apart:
            shapes[copy] = caption
        elif box.role == "shape":
            copy.title = caption
        elif box in last:
            ends[box] = Box([], box.shape, [copy], groups, caption, role="shape")
            result.append(ends[box])
    return result, shapes


def with_headers(boxes: list[Box]) -> tuple[list[Box], dict[Group, Box]]:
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


def add_nested(
    graph: graphviz.Digraph,
    boxes: Sequence[Box],
    ids: Mapping[Box, str],
    node: Callable[[Box], dict[str, str]],
    cluster: Callable[[Group], dict[str, str]],
    clusters: dict[Group, str],
    level: int = 0,
) -> None:
    """Add the boxes with a cluster for each group, and note the clusters' ids in `clusters`."""
    for groups, run in groupby(boxes, lambda box: box.groups[level : level + 1]):
        if not groups:
            for box in run:
                graph.node(ids[box], **node(box))
            continue
        name = clusters.setdefault(groups[0], f"cluster{len(clusters)}")
        with graph.subgraph(name=name, graph_attr=cluster(groups[0])) as inner:
            add_nested(inner, list(run), ids, node, cluster, clusters, level + 1)


def title_anchors(
    titles: Mapping[Group, Box], column: list[Box], entries: Mapping[Box, Box]
) -> Iterator[Link]:
    """Invisible edges, which keep each title after what its frame reads and before all in it."""
    for group, title in titles.items():
        for box in (it for it in (*titles.values(), *column) if group in it.groups):
            inside = any(group in it.groups and it not in entries for it in box.inputs)
            if box is not title and not inside:
                yield Link(title, box, drawn=False)
                yield from (Link(entries.get(it, it), title, drawn=False) for it in box.inputs[:1])


def lay_out(
    sizes: Mapping[Box, complex],
    links: Sequence[Link],
    ends: tuple[Sequence[Box], Sequence[Box]],
    direction: Direction,
    compact: bool,
) -> Layout:
    """Place boxes of the given sizes, with the two lists of `ends` first and last.

    Graphviz is given sizes and no text, so the result does not depend on the installed fonts.
    """
    spacing = {"ranksep": "0.125", "nodesep": "0.08" if compact else "0.17", "newrank": "true"}
    graph = graphviz.Digraph(
        graph_attr={"rankdir": RANK_DIRECTIONS[direction], **spacing},
        node_attr={"shape": "box", "fixedsize": "true", "label": ""},
        edge_attr={"arrowhead": "none"},
    )
    ids = {box: f"n{index}" for index, box in enumerate(sizes)}
    on_line = {box for link in links if link.straight for box in (link.tail, link.head)}
    forked = {box for link in links if not link.straight for box in (link.tail, link.head)}

    def node(box: Box) -> dict[str, str]:
        # Edges would graze the corners of a box that they pass, so it is given some slack.
        size = sizes[box] + (
            0 if box in forked or not compact else 6 if direction == "down" else 6j
        )
        width, height = (f"{side / 72:.3f}" for side in (size.real, size.imag))
        return {"width": width, "height": height, "group": "main" if box in on_line else ""}

    clusters: dict[Group, str] = {}
    add_nested(
        graph, list(sizes), ids, node, lambda group: {"margin": "4" if compact else "7"}, clusters
    )
    for rank, boxes in zip(("source", "sink"), ends, strict=True):
        with graph.subgraph(graph_attr={"rank": rank}) as row:
            for box in boxes:
                row.node(ids[box])
    forks = Counter(link.tail for link in links if len(link.head.inputs) == 1)
    for index, link in enumerate(links):
        # A shape clings to its box, and a side branch to its start.
        weight = 20 if link.straight else 10 if link.head.role == "shape" else 1
        weight += len(link.head.inputs) == 1
        # Forks and wide joins get an extra rank to spread out in.
        joined = len(link.head.inputs)
        room = 2 if (forks[link.tail] > 1 and joined == 1) or joined > 2 else 1
        graph.edge(
            ids[link.tail], ids[link.head], id=str(index), weight=str(weight), minlen=str(room)
        )
    return _read(run_dot(graph.source), ids, clusters, links)


def _read(
    placed: Any, ids: Mapping[Box, str], clusters: Mapping[Group, str], links: Sequence[Link]
) -> Layout:
    _, _, width, height = map(float, placed["bb"].split(","))

    def point(text: str) -> complex:
        x, y = map(float, text.split(","))
        return complex(x, height - y)

    objects = {each["name"]: each for each in placed["objects"]}
    centers = {box: point(objects[name]["pos"]) for box, name in ids.items()}
    layout = Layout(complex(width, height), centers, {}, {})
    for group, name in clusters.items():
        left, bottom, right, top = objects[name]["bb"].split(",")
        layout.frames[group] = point(f"{left},{top}"), point(f"{right},{bottom}")
    for edge in sorted(placed.get("edges", []), key=lambda edge: int(edge["id"])):
        link = links[int(edge["id"])]
        start, *rest = map(point, edge["pos"].split())
        shared = [group for group in link.tail.groups if group in link.head.groups]
        if shared:
            start, *rest = _kept_within([start, *rest], *layout.frames[shared[-1]])
        curves = [tuple(rest[at : at + 3]) for at in range(0, len(rest), 3)]
        along = (rest[-1] - start) / (abs(rest[-1] - start) or 1)
        is_straight = along and all(abs(((each - start) / along).imag) < 0.3 for each in rest)
        layout.routes[link] = Path(start, [(rest[-1],)] if is_straight else curves)
    return layout


def _kept_within(points: list[complex], low: complex, high: complex) -> list[complex]:
    """A spline with its handles shortened to end in the frame, which Graphviz lets it bulge out of.

    The handles keep their directions, so the curve stays smooth.
    """

    def inside(point: complex) -> bool:
        return low.real <= point.real <= high.real and low.imag <= point.imag <= high.imag

    kept = []
    for at, point in enumerate(points):
        knot = points[3 * round(at / 3)]
        shorter = (knot + (point - knot) * tenths / 10 for tenths in range(10, 0, -1))
        kept.append(point if inside(point) else next(filter(inside, shorter), point))
    return kept
