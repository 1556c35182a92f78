"""The graph in Graphviz's language: for users as a `.dot` file, and for Graphviz to lay out."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from typing import Any

import graphviz

from cnndsl.views.drawing.boxes import Box, Group
from cnndsl.views.drawing.captions import operands, shape_caption
from cnndsl.views.drawing.cards import Card
from cnndsl.views.drawing.layout_engine import run_dot
from cnndsl.views.drawing.look import FRAME, Look
from cnndsl.views.drawing.scene import Direction, Path
from cnndsl.views.drawing.text import FORMULA, Text

_RANK_DIRECTIONS = {"down": "TB", "right": "LR"}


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


def as_dot(boxes: Sequence[Box], direction: Direction, look: Look) -> str:
    """Names go only into escaped HTML labels, so none can be taken for DOT."""
    font = {"sans": "Helvetica", "serif": "Times-Roman", "mono": "Courier"}[look.font]
    graph = graphviz.Digraph(
        graph_attr={"rankdir": _RANK_DIRECTIONS[direction], "fontname": font},
        node_attr={"shape": "plain", "fontname": font},
        edge_attr={"fontname": font, "fontsize": "8", "arrowsize": "0.6"},
    )
    ids = {box: f"n{index}" for index, box in enumerate(boxes)}

    def cluster(group: Group) -> dict[str, str]:
        label = f"<{_html(group.title or 'repeat')}{f' <b>×{group.times}</b>' * (group.times > 1)}>"
        return {"label": label, "labeljust": "l", "fontsize": "9", "color": FRAME}

    def node(box: Box) -> dict[str, str]:
        return {"shape": "point"} if box.role == "shape" else {"label": _table(Card(box, look))}

    _nest(graph, boxes, ids, node, cluster, {})
    for box in boxes:
        for number, source in enumerate(box.inputs, 1):
            order = {"headlabel": str(number)} if operands(box.main) else {}
            graph.edge(ids[source], ids[box], f" {shape_caption(source.shape)}", **order)
    return str(graph.source)


def _html(text: str) -> str:
    # Graphviz reads backslash escapes, such as \N for the node's id, even in HTML labels.
    return escape(text).replace(FORMULA, "$").replace("\\", "\\\\")


def _table(card: Card) -> str:
    rows = [
        (cell.fill, "<br/>".join(_font(line) for line in cell.lines))
        for strip in card.strips
        for cell in strip
    ]
    rows += [(FRAME, _font(card.times))] if card.times else []
    cells = "".join(f'<tr><td bgcolor="{fill}">{text}</td></tr>' for fill, text in rows)
    return f'<<table border="0" cellborder="1" cellspacing="0" color="{FRAME}">{cells}</table>>'


def _font(line: Text) -> str:
    return f'<font point-size="{line.size}">{_html(line.text)}</font>'


def _nest(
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
            _nest(inner, list(run), ids, node, cluster, clusters, level + 1)


def holding_in_place(
    titles: Mapping[Group, Box], column: list[Box], entries: Mapping[Box, Box]
) -> Iterator[Link]:
    """Unseen edges, which keep each title after what its frame reads and before all in it."""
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
        graph_attr={"rankdir": _RANK_DIRECTIONS[direction], **spacing},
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
    _nest(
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
        curves = [tuple(rest[at : at + 3]) for at in range(0, len(rest), 3)]
        along = (rest[-1] - start) / (abs(rest[-1] - start) or 1)
        is_straight = along and all(abs(((each - start) / along).imag) < 0.3 for each in rest)
        layout.routes[link] = Path(start, [(rest[-1],)] if is_straight else curves)
    return layout
