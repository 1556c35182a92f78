"""The boxes of a figure, each standing for some layers, and the graph that they form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import networkx

from cnndsl.network.network import Node
from cnndsl.ops import Shape, is_feature_map, spatial_dims
from cnndsl.views.drawing.captions import is_minor


@dataclass(eq=False)
class Group:
    """An open block, or a loop that is drawn once."""

    title: str
    times: int = 1
    shared: bool = False
    name: str = ""  # the title without the call's values


@dataclass(eq=False)
class Box:
    """A layer with the minor layers beside it, a closed block, or only a caption."""

    layers: list[Node]
    shape: Shape
    inputs: list[Box]
    groups: tuple[Group, ...] = ()  # outermost first
    title: str | None = None  # of a box that shows no layer of its own
    block: Sequence[Node] = ()  # the layers that a closed block hides
    times: int = 1
    first_shape: Shape | None = None  # in a folded loop, where `shape` is that of the last pass
    role: Literal["layers", "shape", "title"] = "layers"
    name: str = ""  # of a closed block: the title without the call's values

    @property
    def main(self) -> Node | None:
        return next((node for node in self.layers if not is_minor(node)), None)

    @property
    def dims(self) -> int:
        """1 if it gives a signal, 2 an image and 3 a volume; 0 for a vector or a plain array."""
        output = (self.layers or self.block)[-1].program.outputs[0]
        return output.dims if is_feature_map(output) else 0


def box_graph(boxes: Sequence[Box]) -> networkx.MultiDiGraph[Box]:
    """The network's graph with each box's layers drawn together, and an edge for each input."""
    graph: networkx.MultiDiGraph[Box] = networkx.MultiDiGraph()
    graph.add_nodes_from(boxes)
    graph.add_edges_from((source, box) for box in boxes for source in box.inputs)
    return graph


def last_consumers(boxes: Sequence[Box]) -> dict[Box, int]:
    """For each box that is read, the last place in `boxes` that reads it."""
    return {source: index for index, box in enumerate(boxes) for source in box.inputs}


def scale_step(before: Shape, after: Shape) -> int:
    """1 if a feature map is about halved or more, -1 if it is about doubled, else 0."""
    if len(before) != len(after) or not spatial_dims(before):
        return 0
    old, new = (shape[-3:][0] for shape in (before, after))  # the height, or a signal's length
    return (old >= 1.5 * new) - (new >= 1.5 * old) if min(old, new) > 1 else 0
