"""What a figure shows: the network as boxes, with its repeats folded and some blocks closed."""

from collections import Counter
from collections.abc import Callable, Iterator, Set
from functools import partial
from itertools import dropwhile

from cnndsl import limits
from cnndsl.network.network import Frame, Network
from cnndsl.views.drawing.boxes import Box
from cnndsl.views.drawing.folding import Folding

_FEW_LAYERS = 24  # up to here, even a block of one box keeps its frame


def outlines(
    network: Network, depth: int | None, to_scale: bool, hidden: Set[str]
) -> Iterator[list[Box]]:
    """Open blocks and loops `depth` levels down; or with no depth, give ever shorter outlines.

    A figure that is `to_scale` shows every pass of a loop that halves or doubles the image.
    """
    fold = partial(Folding, network, to_scale=to_scale, hidden=hidden)
    if depth is not None:
        yield fold(lambda frame, level: level < depth, depth).boxes
        return
    # A `network` stage is a published part, whose blocks are not what the figure is about.
    borrowed = {
        id(frame)
        for node in network
        for frame in list(dropwhile(lambda frame: not frame.is_network, node.frames))[1:]
    }
    examples = _one_call_of_each_block(network)

    def own(frame: Frame, level: int) -> bool:
        return id(frame) not in borrowed

    def own_above(depth: int) -> Callable[[Frame, int], bool]:
        return lambda frame, level: own(frame, level) and level < depth and not frame.is_network

    # Whether each block is open, and whether open ones have frames.
    choices: list[tuple[Callable[[Frame, int], bool], bool]] = [
        (own, True),
        (lambda frame, level: own(frame, level) and (level > 0 or id(frame) in examples), True),
        (own, False),
        (own_above(limits.NESTING), True),
        *((own_above(depth), False) for depth in (limits.NESTING, 3, 2, 1)),
        (lambda frame, level: frame.is_network, True),
        (own_above(0), True),
    ]
    seen, tidy = set(), len(network.nodes) > _FEW_LAYERS
    for opens, framed in choices:
        boxes = fold(opens, tidy=tidy, framed=framed).boxes
        # To lose a block's name only to show other closed blocks is no gain.
        is_half_open = not framed and any(box.block for box in boxes)
        if is_half_open and _weighted(boxes) <= _weighted(fold(own_above(0), tidy=tidy).boxes):
            continue
        if (looks := tuple((box.title, len(box.groups)) for box in boxes)) not in seen:
            seen.add(looks)
            yield boxes


def _weighted(boxes: list[Box]) -> int:
    """How many of them show a layer with weights."""
    return sum(bool(box.main and box.main.weights) for box in boxes)


def every_layer(network: Network) -> list[Box]:
    return Folding(network, lambda frame, level: True, unrolled=len(network.nodes), tidy=True).boxes


def _one_call_of_each_block(network: Network) -> set[int]:
    """The ids of the outermost calls with the most layers, the earliest place in the file first."""
    calls = [next((f for f in node.frames if f.kind == "block"), None) for node in network]
    sizes = Counter(map(id, calls))
    largest: dict[str, Frame] = {}
    for call in filter(None, calls):
        block = call.title.split()[0]
        if sizes[id(call)] > sizes[id(largest.setdefault(block, call))]:
            largest[block] = call
    chosen = {(call.span, call.title) for call in largest.values()}
    return {id(it) for it in calls if it and (it.is_network or (it.span, it.title) in chosen)}


def with_outputs(boxes: list[Box], network: Network) -> list[Box]:
    """`boxes`, then one that marks each of the network's outputs."""
    box_of = {node.name: box for box in boxes for node in (*box.layers, *box.block)}
    return boxes + [
        Box([], network.nodes[name].shape, [box_of[name]], (), title, role="title")
        for number, name in enumerate(network.outputs, 1)
        for title in ["output" if len(network.outputs) == 1 else f"output {number}"]
    ]
