"""Leaving kinds of layer out of a figure, with the edges joined across them."""

from collections.abc import Set
from dataclasses import replace
from typing import get_args

from cnndsl.errors import Error
from cnndsl.frontend.spelling import suggest
from cnndsl.network.layer import Family
from cnndsl.network.network import Network, Node


def is_hidden(node: Node, hidden: Set[str]) -> bool:
    return bool(node.inputs) and not hidden.isdisjoint((node.kind, node.layer.family))


def reshapes(node: Node) -> bool:
    return node.program.inputs[0].shape[1:] != node.shape


def without(network: Network, hidden: Set[str]) -> Network:
    """Hidden layers that change the shape are kept, so that the figure can give the new shape."""
    known = sorted({*network.layers, *get_args(Family), *(node.kind for node in network)})
    for kind in sorted(hidden):
        if kind not in known or kind == "input":
            meant = kind != "input" and suggest(kind, known)
            help = f"did you mean `{meant}`?" if meant else "name a layer or family, as in `relu`"
            raise Error(f"cannot hide `{kind}`", help)
    nodes: dict[str, Node] = {}
    shown_as: dict[str, str] = {}
    for node in network:
        inputs = tuple(shown_as.get(name, name) for name in node.inputs)
        if is_hidden(node, hidden) and len(inputs) > 1:
            raise Error(
                f"cannot hide `{node.name}`: nothing would show how its branches are joined",
                f"hide other kinds than `{node.kind}`",
            )
        if is_hidden(node, hidden) and not reshapes(node):
            shown_as[node.name] = inputs[0]
        else:
            nodes[node.name] = replace(node, inputs=inputs)
    outputs = tuple(shown_as.get(name, name) for name in network.outputs)
    return replace(network, nodes=nodes, outputs=outputs)
