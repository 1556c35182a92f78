"""The error for an output that is the same whatever the network is given."""

from collections.abc import Iterator
from math import prod

from cnndsl import ops
from cnndsl.language import syntax
from cnndsl.language.diagnostics import Diagnostic
from cnndsl.language.suppressions import suppressions
from cnndsl.network.network import Network, Node

CODE = "constant-softmax"
_REARRANGING = (ops.Input, ops.Reshape, ops.Flatten, ops.Transpose)


def constant_outputs(file: syntax.File, network: Network) -> Iterator[Diagnostic]:
    """Inside a network such a softmax can be right, as attention over a single position is."""
    learned = network.outputs if network.weights else ()
    for node in dict.fromkeys(_last_computed(network, name) for name in learned):
        last = node.program.outputs[0]
        if not (node.span and isinstance(last.op, ops.Softmax | ops.LogSoftmax)):
            continue
        lines = {node.span.line, *(frame.span.line for frame in node.frames)}
        if prod(last.shape[axis] for axis in last.op.axes) == 1 and not any(
            code == CODE and line in lines for line, code, _ in suppressions(file)
        ):
            value = 1 if isinstance(last.op, ops.Softmax) else 0
            yield Diagnostic(
                "error",
                CODE,
                f"a `{node.kind}` of one score is always {value}",
                node.span,
                None,
                ("it shares 1 among the scores, so the output would not depend on the input",),
                "for two classes, end in `sigmoid`, or give each class a score",
            )


def _last_computed(network: Network, name: str) -> Node:
    node = network.nodes[name]
    while len(node.inputs) == 1 and all(
        isinstance(each.op, _REARRANGING) for each in node.program.tensors
    ):
        node = network.nodes[node.inputs[0]]
    return node
