"""The graph style as a `.dot` file, for editing or for the user's own Graphviz."""

from collections.abc import Sequence
from html import escape

import graphviz

from cnndsl.views.drawing.boxes import Box, Group
from cnndsl.views.drawing.captions import operands, shape_caption
from cnndsl.views.drawing.graph.cards import Card
from cnndsl.views.drawing.graph.layout import RANK_DIRECTIONS, add_nested
from cnndsl.views.drawing.look import FRAME, Look
from cnndsl.views.drawing.scene import Direction
from cnndsl.views.drawing.text import FORMULA, Text


def as_dot(boxes: Sequence[Box], direction: Direction, look: Look) -> str:
    """Names go only into escaped HTML labels, so none can be taken for DOT."""
    font = {"sans": "Helvetica", "serif": "Times-Roman", "mono": "Courier"}[look.font]
    graph = graphviz.Digraph(
        graph_attr={"rankdir": RANK_DIRECTIONS[direction], "fontname": font},
        node_attr={"shape": "plain", "fontname": font},
        edge_attr={"fontname": font, "fontsize": "8", "arrowsize": "0.6"},
    )
    ids = {box: f"n{index}" for index, box in enumerate(boxes)}

    def cluster(group: Group) -> dict[str, str]:
        label = f"<{_html(group.title or 'repeat')}{f' <b>×{group.times}</b>' * (group.times > 1)}>"
        return {"label": label, "labeljust": "l", "fontsize": "9", "color": FRAME}

    def node(box: Box) -> dict[str, str]:
        return {"shape": "point"} if box.role == "shape" else {"label": _table(Card(box, look))}

    add_nested(graph, boxes, ids, node, cluster, {})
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
