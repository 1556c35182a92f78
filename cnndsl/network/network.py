"""A Network: the checked graph of layers that a `.cnn` file expands into."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from cnndsl.errors import Error, listed
from cnndsl.language.diagnostics import Source, Span
from cnndsl.network.layer import Layer
from cnndsl.network.scope import Scope
from cnndsl.ops import BATCH, Input, Program, Shape, Tensor, Weight, is_feature_map, spatial_dims

if TYPE_CHECKING:
    import networkx

Item = TypeVar("Item")


@dataclass(frozen=True)
class Frame:
    """One enclosing block call or pass through a loop. Nodes of one instance share the object.

    A `network` stage counts as a block call.
    """

    kind: Literal["block", "repeat", "for", "each"]
    name: str  # a block call's, as in `layer1.basic2`; for a loop, unique to this run of it
    title: str  # the call with its values, as in `basic 64 stride=2`, or `repeat 3`
    span: Span
    index: int = 0  # which pass of a loop this is
    count: int = 1  # how many passes the loop makes
    shared: str | None = None  # the name of the block, if all its calls use one set of weights
    caption: str | None = None  # text for figures
    is_network: bool = False
    # Each of a block's parameters with its value, and those of them that the call gave.
    values: Mapping[str, Any] = field(default_factory=dict, compare=False)
    given: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Node:
    """One layer of the network. Shapes here leave out the batch."""

    name: str
    layer: Layer
    arguments: Mapping[str, Any]  # only those that the stage gave, converted to their annotations
    inputs: tuple[str, ...]  # ordered, and may repeat, as in `add { id, id }`
    span: Span | None  # None only for an input stage that the file leaves out
    frames: tuple[Frame, ...]  # outermost first
    program: Program  # this layer alone, for inference, from one placeholder per input
    weights: tuple[Weight, ...]
    owner: str  # what its weights are named after: its own name, unless it is in a shared block
    shares: str | None = None  # the first node with these weights, if that is an earlier one
    caption: str | None = None  # text for figures

    @staticmethod
    def traced(
        name: str,
        layer: Layer,
        arguments: Mapping[str, Any],
        inputs: Sequence[Node | Shape],
        span: Span | None = None,
        frames: tuple[Frame, ...] = (),
        owner: str = "",
    ) -> Node:
        """Run the layer on placeholders. Raises ShapeError if it does not fit its inputs."""
        scope = Scope(name, owner=owner)
        tensors = [_placeholder(str(index), each) for index, each in enumerate(inputs)]
        output = layer(scope, tensors if layer.takes_branches else tensors[0], **arguments)
        scope.require(
            isinstance(output, Tensor) and output.batched,
            f"the layer `{layer.name}` must return a tensor with a row per sample",
        )
        weights = tuple(each.op for each in scope.weights.values() if isinstance(each.op, Weight))
        sources = tuple(each.name for each in inputs if isinstance(each, Node))
        program = Program(tensors, [output])
        return Node(name, layer, arguments, sources, span, frames, program, weights, scope.owner)

    def apply(self, scope: Scope, inputs: Sequence[Tensor]) -> Tensor:
        return self.layer(
            scope, inputs if self.layer.takes_branches else inputs[0], **self.arguments
        )

    @property
    def kind(self) -> str:
        return self.layer.name

    @property
    def shape(self) -> Shape:
        return self.program.outputs[0].shape[1:]

    @property
    def dims(self) -> int:
        """The number of spatial axes of its output."""
        return spatial_dims(self.shape)

    @property
    def standardizes(self) -> bool:
        """For an input stage, whether the file gives its `mean` or `std`."""
        return not self.arguments.keys().isdisjoint(("mean", "std"))

    @property
    def passes_through(self) -> bool:
        """Whether it changes nothing outside training, as `dropout` does."""
        return bool(self.inputs) and self.program.outputs == self.program.inputs

    @property
    def params(self) -> int:
        """The number of trainable values. Shared ones count at their first use alone."""
        counted = () if self.shares else self.weights
        return sum(prod(weight.dims) for weight in counted if weight.trainable)

    @property
    def macs(self) -> int:
        return sum(tensor.op.macs(tensor) for tensor in self.program.tensors)


def _placeholder(key: str, source: Node | Shape) -> Tensor:
    if not isinstance(source, Node):
        return Input(key, (BATCH, *source))()
    output = source.program.outputs[0]
    return Input(key, output.shape, not is_feature_map(output), dtype=output.dtype)()


def only_input(inputs: Mapping[str, Item]) -> Item:
    """For what serves one input alone, so that it stops and does not take the first of several."""
    if len(inputs) > 1:
        raise Error(f"this needs a network with one input, and this one has {listed(inputs)}")
    return next(iter(inputs.values()))


@dataclass(frozen=True, eq=False)
class Subnetwork:
    """What one `network` stage brought in from another file."""

    name: str  # the stage's full name, as in `encoder`
    span: Span
    source: Source  # the other file; one from the zoo is named `zoo:NAME`
    values: Mapping[str, Any]  # those of its `let`s that the stage sets
    until: str | None
    nodes: tuple[str, ...]  # each is `name`, a dot, and what the other file calls it
    weight_prefix: str  # before the other file's names of weights, as in `encoder.`
    input: str  # the node that flows into it
    scaling: str | None  # the node that applies the `mean` and `std` of its file, if one does


@dataclass(frozen=True, eq=False)
class Network:
    """Nodes in running order. The input stages are those with no inputs, and one comes first.

    An unlabelled `id` and a false `if` make no node. `outputs { … }` only fills `outputs`.
    """

    source: Source
    nodes: Mapping[str, Node]
    outputs: tuple[str, ...]
    shape_origin: str  # where the input shape came from, in words: "the file's input stage"
    subnetworks: tuple[Subnetwork, ...] = ()  # one inside another comes before it
    # What the `input` stages say, for those that were given another shape.
    overridden: Mapping[str, Shape] = field(default_factory=dict)
    layers: Mapping[str, Layer] = field(default_factory=dict, repr=False)  # to build it again with

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    @cached_property
    def inputs(self) -> dict[str, Node]:
        return {node.name: node for node in self if not node.inputs}

    @property
    def input_shapes(self) -> dict[str, Shape]:
        return {name: node.shape for name, node in self.inputs.items()}

    @property
    def input(self) -> Node:
        return only_input(self.inputs)

    @property
    def input_shape(self) -> Shape:
        return self.input.shape

    @property
    def output_shapes(self) -> list[Shape]:
        return [self.nodes[name].shape for name in self.outputs]

    @cached_property
    def weights(self) -> dict[str, Weight]:
        return {weight.key: weight for node in self for weight in node.weights}

    @cached_property
    def graph(self) -> networkx.DiGraph[str]:
        import networkx  # slow to import, and running a network does not need it

        graph: networkx.DiGraph[str] = networkx.DiGraph()
        for node in self:
            graph.add_node(
                node.name,
                kind=node.kind,
                arguments=dict(node.arguments),
                inputs=node.inputs,
                shape=node.shape,
                params=node.params,
                macs=node.macs,
                shares=node.shares,
            )
            graph.add_edges_from((source, node.name) for source in node.inputs)
        return networkx.freeze(graph)
