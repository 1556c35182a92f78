"""Tracing: run every layer's function on symbolic tensors, to get a Program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cnndsl.network.network import Network, Node, only_input
from cnndsl.network.scope import Scope
from cnndsl.ops import BATCH, Input, Program, Tensor, in_order, index_inputs

# The mean and the standard deviation of each of an input's channels.
Standardization = tuple[Sequence[float] | None, Sequence[float] | None]


@dataclass
class Trace:
    inputs: dict[str, Tensor] = field(default_factory=dict)  # by the input stage's name
    activations: dict[str, Tensor] = field(default_factory=dict)  # each layer's output
    outputs: list[Tensor] = field(default_factory=list)
    weights: dict[str, Tensor] = field(default_factory=dict)
    updates: dict[str, Tensor] = field(default_factory=dict)  # such as batchnorm's statistics
    noises: list[Tensor] = field(default_factory=list)  # further inputs, such as dropout's
    labels: dict[Tensor, str] = field(default_factory=dict)  # the layer behind each tensor

    @property
    def input(self) -> Tensor:
        return only_input(self.inputs)

    def program(self, outputs: Sequence[Tensor] | None = None) -> Program:
        results = self.outputs if outputs is None else outputs
        return Program([*self.inputs.values(), *self.noises], results, self.updates, self.labels)


def trace(
    network: Network,
    standardizations: Sequence[Standardization] = (),
    training: Callable[[Node], bool] = lambda _: False,
) -> Trace:
    """An input's standardization applies if the file gives none. `training` picks layers."""
    result, measured = Trace(), dict(zip(network.inputs, standardizations, strict=False))
    scopes: dict[str, Scope] = {}
    for node in network:
        tables = (scopes[node.shares].weights, scopes[node.shares].updates) if node.shares else ()
        scope = scopes[node.name] = Scope(node.name, training(node), node.owner, *tables)
        if node.inputs:
            output = node.apply(scope, [result.activations[name] for name in node.inputs])
        else:
            key = f"input.{node.name}" if len(network.inputs) > 1 else "input"
            given = result.inputs[node.name] = Input(key, (BATCH, *node.shape))()
            mean, std = measured.get(node.name, (None, None))
            arguments = node.arguments if node.standardizes else {"mean": mean, "std": std}
            output = node.layer(scope, given, **arguments)
        result.activations[node.name] = output
        result.weights |= scope.weights
        result.updates |= scope.updates
        result.noises += scope.noises
        for tensor in in_order([output, *scope.updates.values()], stop=result.labels):
            result.labels.setdefault(tensor, node.name)
    result.outputs = [result.activations[name] for name in network.outputs]
    return result


def index_counts(network: Network) -> dict[str, int]:
    """The inputs that hold indices, such as tokens, each with the number of items to pick from."""
    traced = trace(network)
    counts = index_inputs(traced.program(list(traced.activations.values())))
    return {name: counts[each] for name, each in traced.inputs.items() if each in counts}
