"""Whether weights still mean the same when their network is given inputs of another size."""

from collections.abc import Mapping

from cnndsl.errors import Error
from cnndsl.frontend.build import build
from cnndsl.network.network import Network, Node
from cnndsl.ops import Shape


def flattened_otherwise(network: Network, shapes: Mapping[str, Shape]) -> tuple[Node, Shape] | None:
    """The first layer that would flatten another shape if the inputs had `shapes`.

    An 8x4 image and a 4x8 one give a `dense` weights of one shape, in another order.
    """
    then = dict(shapes)
    for node in (each for each in network if each.inputs):
        inputs = [then[name] for name in node.inputs]
        now = network.nodes[node.inputs[0]].shape
        if len(node.shape) == 1 < max(len(now), len(inputs[0])) and now != inputs[0]:
            return node, inputs[0]
        try:
            then[node.name] = Node.traced(node.name, node.layer, node.arguments, inputs).shape
        except Exception:
            return None  # its arguments were worked out for this size, so nothing can be told
    return None


def at_shapes(network: Network, shapes: Mapping[str, Shape]) -> Network | None:
    """The same layers on other inputs, if the text allows it and nothing flattens otherwise."""

    def layout(of: Network) -> list[tuple[str, list[Shape]]]:
        flattened = ([of.nodes[it].shape for it in each.inputs if not each.dims] for each in of)
        return list(zip(of.nodes, flattened, strict=True))

    if shapes == network.input_shapes:
        return None
    try:
        other = build(network.source, network.layers, shapes)
    except Error:
        return None
    return other if layout(other) == layout(network) else None
