"""The lints about what follows a classifier's scores."""

from collections.abc import Iterator
from itertools import pairwise
from math import prod

from cnndsl import ops
from cnndsl.analysis import layer_facts as facts
from cnndsl.analysis.layer_lints import Finding
from cnndsl.network.network import Network, Node


def _ending(network: Network, output: str) -> tuple[Node, list[Node]]:
    """The layer that makes an output's values, and those after it that only adjust them."""
    node, after = network.nodes[output], []
    while len(node.inputs) == 1 and not node.weights:
        if not (node.layer.family == "activation" or _keeps_values(node)):
            break
        after.append(node)
        node = network.nodes[node.inputs[0]]
    return node, after[::-1]


def _upstream(network: Network, node: Node) -> Iterator[Node]:
    while node.inputs:
        node = network.nodes[node.inputs[0]]
        yield node


def _keeps_values(node: Node) -> bool:
    return node.passes_through or facts.only_flattens(node)


def _after_scores(network: Network) -> list[Node]:
    """The first output is taken for a classifier's if a linear layer gives it several numbers."""
    head, after = _ending(network, network.outputs[0])
    is_vector = prod(head.shape) == head.shape[-1] > 1
    if facts.pools_globally(head):  # a map for each class, as in Network in Network
        head = network.nodes[head.inputs[0]]
    return after if is_vector and facts.is_linear(head) else []


def final_relu(network: Network) -> Iterator[Finding]:
    for node in filter(facts.zeroes_negatives, _after_scores(network)):
        yield Finding(
            node,
            f"this `{node.kind}` comes after the network's last layer",
            "a class whose score is below 0 gets no gradient, and may never be learned",
            "remove it, or add `# allow: final-relu` if the outputs are not class scores",
        )


def final_dropout(network: Network) -> Iterator[Finding]:
    for node in filter(facts.is_random_in_training, _after_scores(network)):
        yield Finding(
            node,
            f"this `{node.kind}` comes after the network's last layer",
            "in training it spoils the scores themselves, the right class's too",
            f"move it before `{next(filter(facts.is_linear, _upstream(network, node))).name}`",
        )


def double_softmax(network: Network) -> Iterator[Finding]:
    for output in network.outputs:
        changing = (node for node in _ending(network, output)[1] if not _keeps_values(node))
        for first, second in pairwise(changing):
            before, after = (node.program.outputs[0].op for node in (first, second))
            if not isinstance(after, ops.Softmax | ops.LogSoftmax):
                continue
            if before == ops.sigmoid or before == ops.Softmax(after.axes):
                yield Finding(
                    second,
                    f"this `{second.kind}` reads probabilities, from `{first.name}`",
                    "values from 0 to 1 come out nearly equal, so the loss cannot fall far",
                    "remove one of the two",
                )
