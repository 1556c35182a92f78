"""Whether weights still mean the same when their network is given inputs of another size."""

from collections.abc import Mapping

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
