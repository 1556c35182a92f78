"""The volumes style's plan: a lane of boxes for each input, and skips for the other edges."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain, pairwise

import networkx

from cnndsl.views.drawing.boxes import Box, box_graph, ranks
from cnndsl.views.drawing.captions import SHARED
from cnndsl.views.drawing.solids import box_lines
from cnndsl.views.drawing.text import Text

SKIP_COLOR = "#0072b2"
_LONGEST_SIDE_BRANCH = 3


@dataclass(eq=False)
class Skip:
    """An edge that is not between neighbours, with the short branch that lies along it."""

    tail: Box
    head: Box
    lines: list[Text] = field(default_factory=list)


def lanes_of(boxes: list[Box]) -> tuple[list[list[Box]], list[Skip]]:
    """The boxes that are drawn as solids, with the main lane last, and the skips over them.

    Of the branches that a layer joins, the longest stays on the line, and short ones become skips.
    """
    graph = box_graph(boxes)
    consumers, rank = dict(graph.out_degree()), ranks(graph)
    skips: list[Skip] = []
    aside: set[Box] = set()
    for box in boxes:
        ranked = sorted(box.inputs, key=lambda source: -rank[source])
        box.inputs = ranked[:1]
        for source in ranked[1:]:
            branch: list[Box] = []
            tail = source
            while consumers[tail] == 1 and len(tail.inputs) == 1 and not _joins(tail):
                branch, tail = [tail, *branch], tail.inputs[0]
            loops = {group for each in branch for group in each.groups if group.times > 1}
            if len(branch) > _LONGEST_SIDE_BRANCH or consumers[tail] == 1 or loops - {*box.groups}:
                box.inputs.append(source)
                continue
            aside.update(branch)
            skips.append(Skip(tail, box, [_brief(each) for each in branch]))
    lanes = [[box for box in lane if box not in aside] for lane in _by_input(graph)]
    previous = {box: before for before, box in pairwise(chain.from_iterable(lanes))}
    for box, before in previous.items():
        skips += [Skip(source, box) for source in box.inputs if source is not before]
    # A bare skip from the neighbour is a plain arrow, if there is none yet.
    arrows = {
        it
        for it in skips
        if not it.lines and previous[it.head] is it.tail and it.tail not in it.head.inputs
    }
    for skip in arrows:
        skip.head.inputs.append(skip.tail)
    return lanes, [skip for skip in skips if skip not in arrows]


def _by_input(graph: networkx.MultiDiGraph[Box]) -> list[list[Box]]:
    """For each input, the boxes that it alone reaches. The longest lane runs on into the rest."""
    lanes: dict[Box | None, list[Box]] = defaultdict(list)
    origins: dict[Box, Box | None] = {}
    for box in graph:
        first, *more = {origins[source] for source in graph.predecessors(box)} or {box}
        origins[box] = None if more else first
        lanes[origins[box]].append(box)
    joint = lanes.pop(None, [])
    main = max(reversed(lanes.values()), key=len)
    # The lane that joins last lies on top, so that no two cross.
    places = {box: index for index, box in enumerate(joint)}
    others = [lane for lane in lanes.values() if lane is not main]
    others.sort(key=lambda lane: -min((places[it] for it in graph.succ[lane[-1]]), default=0))
    return [*others, main + joint]


def _joins(box: Box) -> bool:
    return any(len(node.inputs) > 1 for node in box.layers)


def _brief(box: Box) -> Text:
    words = ", ".join(line.text for line in box_lines(box, brief=True))
    shared = any(group.shared for group in box.groups)
    return Text(f"{words} {SHARED}" if shared else words, 7, SKIP_COLOR)
