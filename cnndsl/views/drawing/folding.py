"""Layers into boxes: minor layers join a neighbour, loops are folded, and blocks are closed."""

from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from itertools import groupby

from cnndsl.network.network import Frame, Network, Node
from cnndsl.ops import Shape
from cnndsl.views.drawing.boxes import Box, Group, scale_step
from cnndsl.views.drawing.captions import block_label, block_title, is_minor
from cnndsl.views.drawing.hiding import is_hidden

_MOST_MINOR_LAYERS = 3  # in one box


class Folding:
    """Walks the layers in running order, by the frames that they share, and makes `boxes`.

    `opens(frame, level)` says whether a block is open. Loops are unrolled above the level
    `unrolled`. `tidy` drops the frame of a block that is only one box. Unless they are
    `framed`, so do all open blocks but the shared.
    """

    def __init__(
        self,
        network: Network,
        opens: Callable[[Frame, int], bool],
        unrolled: int = 0,
        tidy: bool = False,
        to_scale: bool = False,
        framed: bool = True,
        hidden: Set[str] = frozenset(),
    ) -> None:
        self.framed, self.hidden = framed, hidden
        self.opens, self.unrolled, self.tidy, self.to_scale = opens, unrolled, tidy, to_scale
        self.shapes: dict[str, Shape] = {}  # of the first pass, for a layer of the last
        self.inputs = {node.name: node.inputs for node in network}
        self.graph, self.outputs = network.graph, set(network.outputs)
        self.boxes: list[Box] = []
        self.box_of: dict[str, Box] = {}
        self.sealed = 0  # no layer may join a box before this one
        self._visit(list(network), 0, 0, ())

    def _visit(self, nodes: list[Node], index: int, level: int, groups: tuple[Group, ...]) -> None:
        """`nodes` share their first `index` frames, of which `level` are blocks."""
        for part, times in self._parts(nodes, index, folding=level >= self.unrolled):
            if len(part[0].frames) == index:
                for node in part:
                    self._add_layer(node, groups)
                continue
            frame = part[0].frames[index]
            if frame.kind != "block" and times == 1:
                self._visit(part, index + 1, level, groups)
            elif frame.kind != "block":
                self._add_group(Group("", times), part, index, level, groups)
            else:
                self._add_block(part, index, level, groups)

    def _add_block(
        self, nodes: list[Node], index: int, level: int, groups: tuple[Group, ...]
    ) -> None:
        frame, outer = nodes[0].frames[index], nodes[0].frames[:index]
        title, name = block_title(frame, outer), block_title(frame, outer, values=False)
        label = block_label(frame, outer)
        framed = self.framed and not (self.tidy and _is_recursive(nodes, index))
        if self.tidy and not frame.shared and _is_one_box(nodes):
            self.sealed = len(self.boxes)
            if label and not nodes[0].caption:
                nodes[0] = replace(nodes[0], caption=frame.caption or label.replace("$", r"\$"))
            for node in nodes:
                self._add_layer(node, groups)
        elif not self.opens(frame, level):
            pieces = self._pieces(nodes)
            for number, piece in enumerate(pieces, 1):
                of = f" ({number}/{len(pieces)})" * (len(pieces) > 1)
                box = Box([], piece[-1].shape, [], groups, title + of, piece, name=name + of)
                self._add_box(piece, box)
        elif framed or frame.shared or frame.is_network or frame.caption:
            group = Group(title, shared=bool(frame.shared), name=name)
            self._add_group(group, nodes, index, level + 1, groups)
        else:
            self._visit(nodes, index + 1, level + 1, groups)

    def _pieces(self, nodes: list[Node]) -> list[list[Node]]:
        """A closed block, cut after each layer that is read from outside, so edges stay true."""
        pieces: list[dict[str, Node]] = []
        for node in reversed(nodes):
            consumers = self.graph.succ[node.name].keys()
            if not pieces or node.name in self.outputs or not consumers <= pieces[-1].keys():
                pieces.append({})
            pieces[-1][node.name] = node
        return [list(reversed(piece.values())) for piece in reversed(pieces)]

    def _parts(
        self, nodes: list[Node], index: int, folding: bool
    ) -> Iterator[tuple[list[Node], int]]:
        """Split by the frame at `index`. A run of like passes is given as its last, and a count."""
        runs = groupby(nodes, lambda node: tuple(map(id, node.frames[index : index + 1])))
        first, *others = (list(run) for _, run in runs)
        last, times = first, 1
        for part in [*others, []]:
            if folding and part and self._repeats(last, part, index):
                last, times = part, times + 1
                continue
            if times > 1:
                own = {node.name for node in last}
                for early, late in zip(first, last, strict=True):
                    pairs = zip(self.inputs[early.name], late.inputs, strict=True)
                    self.inputs[late.name] = tuple(b if b in own else a for a, b in pairs)
                    self.shapes[late.name] = self.shapes.get(early.name, early.shape)
            yield last, times
            first, last, times = part, part, 1

    def _repeats(self, before: list[Node], after: list[Node], index: int) -> bool:
        """Whether `after` is the next pass of a loop, and does just what `before` did."""
        frames = before[0].frames[index : index + 1] + after[0].frames[index : index + 1]
        if len(frames) < 2 or len(before) != len(after):
            return False
        if frames[0].kind in ("block", "each") or frames[0].span != frames[1].span:
            return False
        if (self.to_scale or frames[0].kind == "for") and scale_step(
            before[-1].shape, after[-1].shape
        ):
            return False
        later = {a.name: b.name for a, b in zip(before, after, strict=True)}
        both = {*later, *later.values()}
        return all(
            (a.span, repr(a.arguments), len(a.inputs)) == (b.span, repr(b.arguments), len(b.inputs))
            and a.caption == b.caption
            and all(y == later[x] for x, y in zip(a.inputs, b.inputs, strict=True) if x in later)
            and both.issuperset(self.graph.successors(a.name))
            and a.name not in self.outputs
            for a, b in zip(before, after, strict=True)
        )

    def _add_group(
        self, group: Group, nodes: list[Node], index: int, level: int, outer: tuple[Group, ...]
    ) -> None:
        start = len(self.boxes)
        self._visit(nodes, index + 1, level, (*outer, group))
        inside = self.boxes[start:]
        self.sealed = len(self.boxes)
        # A loop around one thing needs no frame of its own: that thing takes the count.
        contents = {next(iter(box.groups[len(outer) + 1 :]), box) for box in inside}
        if not group.title and len(contents) == 1 and inside[0].role == "layers":
            contents.pop().times *= group.times
            for box in inside:
                box.groups = (*outer, *box.groups[len(outer) + 1 :])

    def _add_layer(self, node: Node, groups: tuple[Group, ...]) -> None:
        inputs = self.inputs[node.name]
        box = self.box_of[inputs[0]] if len(inputs) == 1 else None
        if box and is_hidden(node, self.hidden):  # only its new shape is left to show
            if self.to_scale:
                self.box_of[node.name] = box
            else:
                self._add_box([node], Box([], node.shape, [], groups, "", [node], role="shape"))
            self.sealed = len(self.boxes)
        elif (
            box
            and box.inputs
            and len(self.boxes) > self.sealed
            and box is self.boxes[-1]
            and box.groups == groups
            and len(self.graph.succ[inputs[0]]) + (inputs[0] in self.outputs) == 1
            and not box.block
            and (sum(map(is_minor, box.layers)) < _MOST_MINOR_LAYERS or not is_minor(node))
            and (is_minor(node) or not box.main)
        ):
            box.layers.append(node)
            box.shape, box.first_shape = node.shape, self.shapes.get(node.name)
            self.box_of[node.name] = box
        else:
            self._add_box([node], Box([node], node.shape, [], groups))

    def _add_box(self, nodes: list[Node], box: Box) -> None:
        own = {node.name for node in nodes}
        sources = (name for node in nodes for name in self.inputs[node.name] if name not in own)
        box.inputs = [self.box_of[name] for name in sources]
        if box.block:
            box.inputs = list(dict.fromkeys(box.inputs))
        box.first_shape = self.shapes.get(nodes[-1].name)
        self.box_of |= dict.fromkeys(own, box)
        self.boxes.append(box)


def _is_recursive(nodes: list[Node], index: int) -> bool:
    """Whether the block at `index` calls itself or is called so: its frames would nest deeply."""
    calls = [[frame.title.split()[0] for frame in node.frames] for node in nodes]
    return any(each.count(each[index]) > 1 for each in calls)


def _is_one_box(nodes: list[Node]) -> bool:
    minor = sum(map(is_minor, nodes))
    return len(nodes) - minor <= 1 and minor <= _MOST_MINOR_LAYERS
